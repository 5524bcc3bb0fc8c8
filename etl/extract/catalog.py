"""Extracts in Spark's catalog, read where they lie."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkException

from etl.engines.spark.files import quoted
from etl.engines.spark.session import close_session, open_session
from etl.errors import ExtractError
from etl.extract.databases import Database, DatabaseTable
from etl.extract.parts import Readable, Request
from etl.settings import CATALOG, Compute
from etl.sql import identifier


class Catalog(Database):
    def __init__(self, url: str, compute: Compute, spill: Path) -> None:
        super().__init__(url, ())
        self._names = url.removeprefix(CATALOG).split(".")
        self._compute, self._spill = compute, spill

    @cached_property
    def _listed(self) -> list[DatabaseTable]:
        found = self._collect(f"SHOW TABLES IN {quoted(*self._names)}", "the list of tables")
        return [DatabaseTable(self, ".".join(self._names), row.tableName) for row in found]

    def mark(self, table: DatabaseTable) -> object:
        name = quoted(*self._names, table.name)
        about = self._collect(f"DESCRIBE EXTENDED {name}", table.label)
        if ("Provider", "delta") in {(row.col_name, row.data_type) for row in about}:
            last = self._collect(f"DESCRIBE HISTORY {name} LIMIT 1", table.label)[0]
            return last.version, last.timestamp.timestamp()
        self._collect(f"REFRESH TABLE {name}", table.label)
        checksum = "sum(CAST(xxhash64(to_json(struct(*))) AS DECIMAL(38)))"
        return tuple(self._collect(f"SELECT count(*), {checksum} FROM {name}", table.label)[0])

    def readable(self, table: DatabaseTable, request: Request) -> Readable:
        name = ".".join(map(identifier, [*self._names, table.name]))
        if request.rows:
            return Readable(Path(), "query", "head", f"SELECT * FROM {name} LIMIT {request.rows}")
        return Readable(Path(), "query", query=f"SELECT * FROM {name}")

    def _collect(self, statement: str, about: str) -> list[Any]:
        session = open_session(self._compute, self._spill)
        try:
            return session.sql(statement).collect()
        except PySparkException as error:
            cause = error.getCondition()
        finally:
            close_session(session)
        raise ExtractError(f"In {self.label}, {about} cannot be read ({cause}).")
