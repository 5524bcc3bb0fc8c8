"""Engines run the shared SQL. Only reading, writing and a handful of functions differ by engine."""

from importlib.util import find_spec
from pathlib import Path

from etl.engines.base import Engine
from etl.errors import ExtractError
from etl.settings import Compute

__all__ = ["Engine", "demand_spark", "open_engine"]


def open_engine(scratch: Path, compute: Compute, spill: Path) -> Engine:
    """Its files go into `scratch`; those of a Spark, which outlives the engine, into `spill`."""
    if compute.name == "spark":
        demand_spark()
        from etl.engines.spark.engine import Spark

        return Spark(scratch, compute, spill)
    from etl.engines.duck.engine import DuckDB

    return DuckDB(scratch, compute)


def demand_spark() -> None:
    if not all(map(find_spec, ["pyspark", "delta", "sqlglot"])):
        raise ExtractError('Spark is an extra. Run: pip install "castalia[spark]"')
