"""Starting Spark, or reaching one that runs."""

import atexit
import os
import re
import shutil
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from etl.errors import ExtractError
from etl.machine import machine
from etl.settings import Compute

DELTA_PACKAGE = f"io.delta:delta-spark_{version('pyspark')[:3]}_2.13:{version('delta-spark')}"
# Results must not depend on how a cluster happens to be set up.
SQL_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.variable.substitute": "false",  # else ${x} in a user's text would be expanded
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.csv.parser.columnPruning.enabled": "false",  # else short rows can pass unseen
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}
APPLICATION = {
    "spark.app.name": "castalia",
    "spark.log.level": "OFF",  # its errors can quote values
    "spark.hadoop.fs.permissions.umask-mode": "077",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
}
ON_ONE_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": str(4 * machine().cores),
}

_started: dict[tuple[str, Path], SparkSession] = {}  # a process can hold only one


def open_session(compute: Compute, folder: Path) -> SparkSession:
    """A session with views of its own. A Spark that starts here spills into `folder`."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # we use Arrow
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).disabled = True  # they print errors whole
    if compute.url and compute.url.startswith("sc://"):
        session = _connect(compute.url)
    else:
        session = _application(compute, folder).newSession()
    for name, value in SQL_SETTINGS.items():
        session.conf.set(name, value)
    return session


def close_session(session: SparkSession) -> None:
    if not isinstance(session, SparkSession):  # Spark Connect's, which is ours alone
        session.stop()


def _connect(url: str) -> SparkSession:
    from pyspark.sql.connect import session
    from pyspark.sql.connect.client.retries import DefaultPolicy

    try:
        remote = session.SparkSession(url)
        patient = remote.client.get_retry_policies()
        remote.client.set_retry_policies([DefaultPolicy(max_retries=3)])
        remote.conf.get("spark.sql.session.timeZone")
    except PySparkException:
        raise ExtractError(f"Spark Connect does not answer at {url}.") from None
    remote.client.set_retry_policies(patient)
    return remote  # type: ignore[return-value]


def _application(compute: Compute, folder: Path) -> SparkSession:
    if (key := (compute.model_dump_json(), folder)) in _started:
        return _started[key]
    if not _started and (users_own := SparkSession.getActiveSession()):
        return users_own
    while _started:
        _started.popitem()[1].stop()
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise ExtractError("Spark needs Java 25, and there is no `java` on the path.")
    spill = Path(tempfile.mkdtemp(dir=folder))
    atexit.register(shutil.rmtree, spill, ignore_errors=True)
    (in_use := FileLock(spill / "lock")).acquire()  # a folder that nobody holds was left by a kill
    atexit.register(in_use.release)
    conf = SparkConf(loadDefaults=False).setAll([*_settings(compute, spill).items()])
    with (spill / "log").open("w+") as log:
        try:
            gateway = SparkContext._gateway or launch_gateway(conf, {"stdout": log, "stderr": log})
            SparkContext._ensure_initialized(gateway=gateway)
            _started[key] = SparkSession.Builder().config(map=dict(conf.getAll())).getOrCreate()
        except (PySparkException, Py4JError) as error:  # before any row is read
            said = re.findall(
                r".*(?:Exception|Error): .*", f"{error}\n{Path(log.name).read_text()}"
            )
            raise ExtractError(
                f"Spark did not start: {(said or [error])[0]}\nCheck `url` under [engine]. Delta's"
                " JARs come from Maven, unless `jars` there names a folder that has them."
            ) from None
    return _started[key]


def _settings(compute: Compute, spill: Path) -> dict[str, str]:
    memory = compute.memory or "2GB"
    megabytes = f"{round(float(memory[:-2]) * (1000 if memory.endswith('GB') else 1))}m"
    settings = APPLICATION | {
        "spark.master": compute.url or "local[*]",
        "spark.driver.memory": megabytes,
        "spark.executor.memory": megabytes,
        "spark.local.dir": str(spill),
        "spark.sql.warehouse.dir": str(spill),
    }
    if settings["spark.master"].startswith("local"):
        settings |= ON_ONE_MACHINE
    if not compute.jars:
        settings["spark.jars.packages"] = DELTA_PACKAGE
    elif jars := sorted(compute.jars.glob("*.jar")):
        settings["spark.jars"] = ",".join(jar.as_uri() for jar in jars)
    else:
        raise ExtractError(f"{compute.jars} holds no JAR. Check `jars` under [engine].")
    return settings | compute.spark
