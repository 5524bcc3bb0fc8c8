"""What this process may use. DuckDB knows the limits of containers and of Slurm."""

from functools import cache
from typing import NamedTuple

import duckdb


class Machine(NamedTuple):
    cores: int
    memory: int  # bytes: 80% of all


@cache
def machine() -> Machine:
    limits = "current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))"
    with duckdb.connect() as defaults:
        return Machine(*defaults.sql(f"SELECT {limits}").fetchall()[0])
