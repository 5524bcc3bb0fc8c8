"""Spark gives what DuckDB gives. It runs in a time zone far from UTC."""

import gzip
import re
import shutil
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import meds
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

import castalia
from etl.errors import ExtractError
from etl.extract import Reader, Table
from etl.simulator import NORTH, WRITERS, simulate
from pipelines.build import STAGES, Build
from pipelines.errors import InputError
from pipelines.site import load_site
from pipelines.workspace import Workspace
from tests import oracle
from tests.conftest import THOROUGH, command, missing, takes_minutes
from tests.drawn import ANYTHING_PASSES, EXAMPLES, Site
from tests.test_properties import CUTOFFS, INPUTS, RULES, SEEDS, VECTORS, with_inputs

pytest.importorskip("pyspark", reason="the extra `spark` is not installed")
from benchmarks import cluster
from etl.engines.spark import session

ID = "918273645"
SMALL = {
    "spark.sql.shuffle.partitions": 1,
    "spark.sql.adaptive.enabled": False,
    "spark.sql.codegen.wholeStage": False,
    "spark.sql.codegen.cache.maxEntries": 5000,
    "spark.sql.ui.explainMode": "simple",
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """One for all, so that Spark starts once."""
    if not shutil.which("java"):
        missing("Spark needs Java")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Pacific/Kiritimati")
        # Compiling well takes longer than these small builds do.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield Workspace(tmp_path_factory.mktemp("spark"))


def on_spark(site, workspace, **engine):
    """The same site, in another workspace."""
    other = Site(site.folder)
    other.workspace = workspace.root
    return other.set(**site.settings | {"engine": {"name": "spark", "spark": SMALL} | engine})


def assert_same(site, workspace, stages=STAGES):
    """Spark builds these stages, and DuckDB the others."""
    expected, file = site.build(), on_spark(site, workspace).file
    for stage in STAGES:
        engine = "spark" if stage in stages else "duckdb"
        (found := Build.open(workspace, file, engine=engine)).make(stage)
    assert cluster.differences(expected, found) == []
    return found


PUBLIC = sorted(file.stem for file in EXAMPLES.glob("*.toml") if "../shared" in file.read_text())


@pytest.mark.parametrize("example", PUBLIC if THOROUGH else ["danish-osdc"])
def test_every_public_set(site, workspace, shared, example):
    # Only the events know the source, so the quick run takes just those through Spark.
    site.example(example, gates=ANYTHING_PASSES)
    assert_same(site, workspace, STAGES if THOROUGH else ["events"])


@pytest.mark.parametrize(
    ("cutoff", "follow_up"),
    [pytest.param(CUTOFFS[1], "periods", marks=takes_minutes), (CUTOFFS[3], "contacts")],
)
@settings(max_examples=1)
@given(seed=SEEDS, rules=RULES)
def test_random_people(tmp_path_factory, workspace, cutoff, follow_up, seed, rules):
    cohort = rules | {"cutoff": cutoff, "follow_up": follow_up, "data_end": oracle.DATA_END}
    tokens = {"occurrences": "all", "inputs": INPUTS} if follow_up == "contacts" else {}
    site = Site(tmp_path_factory.mktemp("site")).set(cohort=cohort, tokens=tokens)
    site.set(vectors=VECTORS if tokens else {})
    tables = with_inputs(oracle.as_tables(oracle.random_people(seed)))
    assert_same(site.omop(**tables), workspace, STAGES if tokens else ["tokens", "splits"])


def test_sparks_events_are_meds_and_a_difference_would_show(site, workspace, tmp_path):
    WRITERS["pcornet"](simulate(NORTH, 300, seed=2), site.extract, "parquet")
    (ids := site.folder / "ids.txt").write_text("000000007")
    for space in (site.workspace, workspace.root):  # Spark must leave out the same person
        site.set(source="pcornet", name="erased")
        castalia.check(site.file, workspace=space)
        with suppress(InputError):  # it asks for the running Spark to be ended
            castalia.erase(site.file, ids, workspace=space)
    expected, found = site.build(), assert_same(site, workspace, ["events"])
    assert site.counts("events", "people", "dropped", "people")["erased"] == 1
    for file in found["events"].data.glob("meds/data/*/*.parquet"):
        meds.DataSchema.validate(pq.read_table(file))
    out = castalia.export(site.file, "train", tmp_path / "t.parquet", workspace=workspace.root)
    assert len(pq.read_table(out)) == len(site.table("train"))
    next(found["splits"].data.glob("train/*.parquet")).unlink()
    write_deltalake(found["splits"].data / "train", pa.table({"subject_id": [1]}), mode="overwrite",
                    schema_mode="overwrite")  # fmt: skip
    assert cluster.differences(expected, found) == ["train"]


COLUMNS = {"id": "id", "number": "number", "whole": "integer", "day": "time", "words": "text"}


def read(site, workspace, engine):
    loaded = load_site(on_spark(site, workspace).file).on(engine)
    with workspace.engine(loaded) as (opened, _):
        rows = Reader(opened, loaded, workspace.extract(loaded)).read(Table("t", {}, COLUMNS))
        return sorted(map(str, opened.rows(rows.sql)))


SPELT = [
    "7.0", "007", "-3", "1e+05", "3.5E+18", "5d", "1,5", "1,234", "NA", "NULL", ".", "0.1", " 12 ",
    "\xa012\xa0", "${env:HOME}", "a'b\\c", "Åse", "2020", "20200201", "2020-02-01", "2020/2/1",
    "2020-02-30", "2020-02-01 10:00", "2020-02-01T10:00:00.5", "2020-02-01 10:00:00+02:00",
    "0020-02-01", "1-02-20", "25/12/2010", "25.12.2010 10:00", "01FEB2020", "01feb2020:10:00:00",
    "17-NOV-85", "Nov  7 1985 12:00AM", "1 February 2020", "20010101 00:00:00.0", "1_000", "0x1p3",
    "2015-01-01 10:00 PM", "2015-01-01 12:30:00 AM", "2015-01-01T10:30Z", "2015-01-01T10:30+01:00",
    "2015-01-01 10:00:00 CEST", "2015-01-01  10:00", "2015-01-01 10", "2015-01-01 10:00:00.123",
]  # fmt: skip


@settings(max_examples=4)
@given(more=st.lists(st.text("0123456789.-/ ", max_size=10), min_size=30, max_size=60))
def test_every_spelling_of_a_value(tmp_path_factory, workspace, more):
    site = Site(tmp_path_factory.mktemp("site")).set(two_digit_years_from=1930, date_order="dmy")
    site.tables(t=[dict.fromkeys(COLUMNS, value) for value in SPELT + more])
    found, expected = (read(site, workspace, engine) for engine in ("spark", "duckdb"))
    assert len(found) == len(expected) and not set(found) ^ set(expected), set(found) ^ set(
        expected
    )


TEXT = 'id;words\r\n1;"Å;""b""\r\nc"\r\n\r\n2;5" tall\r\n3;\\N\r\n;\r\n'
MOMENT = datetime(2020, 2, 1, 23, 30, tzinfo=UTC)
ODD_COLUMNS = {
    "id": pa.array([2**63 + 1], pa.uint64()),
    "day": pa.array([MOMENT], pa.timestamp("ns", "UTC")),
    "number": [Decimal("1.50")],
    "whole": [3.0],
    "words": pa.array(["a"]).dictionary_encode(),
    "clock": pa.array([1], pa.time64("ns")),
    "nothing": pa.nulls(1),
}
FILES = {
    "t.csv": ("utf-8", lambda file: file.write_bytes(f"\ufeffA title\r\n\r\n{TEXT}".encode())),
    "T.CSV.GZ": ("latin-1", lambda file: file.write_bytes(gzip.compress(TEXT.encode("latin-1")))),
    "t/a [1]: 50%.txt": ("utf-16", lambda file: file.write_bytes(TEXT.encode("utf-16"))),
    "t.parquet": ("utf-8", lambda file: pq.write_table(pa.table(ODD_COLUMNS), file)),
    "t.pq": ("utf-8", lambda file: pq.write_table(pa.table({"words": [12345678.5, 1e-5, -0.1]}), file)),
    "t": ("utf-8", lambda file: write_deltalake(
        file, pa.table({"id": ["01"], "day": [MOMENT]}), partition_by="id")),
}  # fmt: skip


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file(site, workspace, name):
    encoding, write = FILES[name]
    (file := site.set(encoding=encoding).extract / name).parent.mkdir(parents=True)
    write(file)
    site.tables(other="id \n 1")
    assert read(site, workspace, "spark") == read(site, workspace, "duckdb") != []


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (f"{ID},1\n".encode(), "header's columns"),
        (f"{ID},1,a,b\n".encode(), "header's columns"),
        (f'{ID},1,"open\n2,2,b\n'.encode(), "quote open"),
        (f"{ID},1,Åse\n".encode("latin-1"), "encoding"),
    ],
)
def test_a_broken_file_is_refused_without_its_values(site, workspace, capfd, end, message):
    site.extract.mkdir()
    (site.extract / "t.csv").write_bytes(b"id,whole,words\n" + b"1,1,a\n" * 50_000 + end)
    with pytest.raises(ExtractError, match=f"t.csv.*{message}") as raised:
        read(site, workspace, "spark")
    assert ID not in f"{raised.value}{raised.value.__context__}{capfd.readouterr()}"


@takes_minutes
def test_a_catalog_through_spark_connect(site, workspace, tmp_path):
    WRITERS["omop"](simulate(NORTH, 300, seed=3), site.extract, "parquet")
    expected, port = site.build(), cluster.free_port()
    given = session.APPLICATION | SMALL | {
        "spark.jars.packages": session.DELTA_PACKAGE,
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
    }  # fmt: skip
    options = [part for name, value in given.items() for part in ("--conf", f"{name}={value}")]
    server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", *options]
    with cluster.running(tmp_path / "server", "spark-submit", *server):
        cluster.wait_for(port)
        remote = on_spark(site, workspace, url=f"sc://127.0.0.1:{port}").set(path="catalog://cdm")
        spark = session.open_session(load_site(remote.file).engine, tmp_path)
        spark.sql("CREATE SCHEMA cdm")
        for file in site.extract.iterdir():
            form = "delta" if file.stem == "death" else "parquet"
            spark.read.parquet(str(file)).write.saveAsTable(f"cdm.{file.stem}", form)
        found = remote.build("events")
        found.site = found.site.on("duckdb")
        for stage in ("tokens", "splits"):
            found.make(stage)
        assert cluster.differences(expected, found) == []
        spark.sql("DELETE FROM cdm.death")
        assert Build.open(workspace, remote.file).fingerprint != found.fingerprint
        spark.stop()
    with pytest.raises(InputError, match="Only the engine spark"):
        castalia.build(remote.file, engine="duckdb", workspace=workspace.root)


@takes_minutes
def test_a_cluster_with_jars_from_a_folder_outlives_a_worker(site, workspace, tmp_path):
    expected = site.omop(**oracle.as_tables(oracle.random_people(1))).build()
    read(site.tables(t="id \n 1"), workspace, "spark")  # which fetches the JARs
    (jars := tmp_path / "jars").mkdir()
    for jar in next(iter(session._started.values())).conf.get("spark.jars").split(","):
        if re.search("io.delta_delta-(spark|storage)", jar):
            shutil.copy(jar.removeprefix("file:"), jars)
    with cluster.two_workers(tmp_path / "cluster") as (url, worker):

        def kill_once_the_events_are_staged():
            while not list(tmp_path.glob("w/sites/*/scratch/*/data/meds")) and not ended.is_set():
                time.sleep(0.2)
            killed.append(list(tmp_path.glob("cluster/second/**/shuffle_*")))
            cluster.end(worker)

        ended, killed = threading.Event(), []
        spark = SMALL | {"spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": 2}
        file = site.set(engine={"url": url, "jars": jars, "memory": "1GB", "spark": spark}).file
        threading.Thread(target=kill_once_the_events_are_staged).start()
        run = command(
            "export",
            file,
            "subjects",
            "--out",
            tmp_path / "s.parquet",
            "--workspace",
            tmp_path / "w",
        )
        killed_midway = list(killed)
        ended.set()
    assert run.returncode == 0, run.stderr
    assert killed_midway and killed_midway[0]
    (found := Build.open(Workspace(tmp_path / "w"), file, engine="duckdb")).make("splits")
    assert cluster.differences(expected, found) == []
