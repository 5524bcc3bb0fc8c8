"""Engines run the shared SQL. Only reading, writing and a handful of functions differ by engine."""

from pathlib import Path

from etl.engines.base import Engine
from etl.settings import Compute

__all__ = ["Engine", "open_engine"]


def open_engine(scratch: Path, compute: Compute) -> Engine:
    """An engine that spills into `scratch`."""
    from etl.engines.duck import DuckDB

    return DuckDB(scratch, compute)
