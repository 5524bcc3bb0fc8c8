"""Extracts in a database."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from etl.errors import ExtractError
from etl.extract.containers import Container
from etl.extract.parts import Part, Readable, Request, file_mark, land
from etl.extract.table import Table
from etl.sql import identifier


class Database(Container):
    def __init__(self, label: str, schemas: tuple[str, ...]) -> None:
        self.label, self._schemas = label, [schema.lower() for schema in schemas]

    @property
    @abstractmethod
    def _listed(self) -> list[DatabaseTable]: ...

    @abstractmethod
    def mark(self, table: DatabaseTable) -> object: ...

    @abstractmethod
    def readable(self, table: DatabaseTable, request: Request) -> Readable: ...

    def find(self, table: Table) -> list[Part]:
        matches = [(t, m) for t in self._listed if (m := table.match(t.name))]
        exact = [t for t, match in matches if not (match["number"] or match["plural"])]
        found = exact if exact and not table.yearly else [t for t, _ in matches]
        schemas = sorted(
            {t.schema for t in found},
            key=lambda s: self._schemas and self._schemas.index(s.lower()),
        )
        if len(schemas) > 1 and not self._schemas:
            raise ExtractError(
                f"The table {table.name} is in the schemas {', '.join(schemas)} of {self.label}."
                " Name one as `schema` in the site file."
            )
        return [t for t in found if t.schema == schemas[0]]

    def tables(self) -> dict[str, list[Part]]:
        return {table.name: [table] for table in self._listed}


@dataclass(frozen=True)
class DatabaseTable(Part):
    database: Database
    schema: str
    name: str

    @property
    def place(self) -> PurePosixPath:  # type: ignore[override]
        return PurePosixPath(self.name)

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"

    def mark(self) -> object:
        return self.label, self.database.mark(self)

    def readable(self, request: Request) -> Readable:
        return self.database.readable(self, request)


class CopiedOut(Database):
    """Its tables are copied into the workspace, so that it does no other work."""

    listing = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY 1, 2"

    @abstractmethod
    def query[T](self, sql: str, use: Callable[[pa.RecordBatchReader], T], about: str) -> T:
        """A database's errors can quote values, so only `about` is named in ours."""

    @cached_property
    def _listed(self) -> list[DatabaseTable]:
        rows = self.query(self.listing, _as_rows, "the list of tables")
        listed = (DatabaseTable(self, *row.values()) for row in rows)
        return [t for t in listed if not self._schemas or t.schema.lower() in self._schemas]

    def readable(self, table: DatabaseTable, request: Request) -> Readable:
        empty = f"SELECT * FROM {table.sql} LIMIT 0"
        held = self.query(empty, lambda rows: rows.read_all().schema, table.label)
        wanted = [column for column in held if request.table.wants(column.name)] or [held[0]]
        # Types that Arrow has no plain form of, such as NUMERIC and UUID, come as text.
        columns = ", ".join(
            f"CAST({name} AS VARCHAR) AS {name}" if _is_exotic(column) else name
            for column in wanted
            for name in [identifier(column.name)]
        )
        limit = f"LIMIT {request.rows}" if request.rows else ""
        return self.query(
            f"SELECT {columns} FROM {table.sql} {limit}",
            lambda rows: land(request, rows.schema, rows),
            table.label,
        )


class DuckDBFile(CopiedOut):
    def __init__(self, file: Path, schemas: tuple[str, ...]) -> None:
        super().__init__(str(file), schemas)
        self._file = file

    def mark(self, table: DatabaseTable) -> object:
        return [
            file_mark(file) for file in (self._file, Path(f"{self._file}.wal")) if file.exists()
        ]

    def query[T](self, sql: str, use: Callable[[pa.RecordBatchReader], T], about: str) -> T:
        import duckdb

        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": "",
            "memory_limit": "600MB",
        }
        try:
            with duckdb.connect(self._file, read_only=True, config=settings) as database:
                return use(database.sql(sql).to_arrow_reader(122_880))
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = "Another program has it open." if "lock" in str(error) else "It may be damaged."
        raise ExtractError(f"In {self.label}, {about} cannot be read. {cause}")


class Postgres(CopiedOut):
    """One read-only transaction gives the checksums and the rows, so both are of one moment."""

    listing = """SELECT nspname::text, relname::text
        FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND NOT relispartition
            AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"""

    def __init__(self, url: str, schemas: tuple[str, ...]) -> None:
        super().__init__(url, schemas)
        self._connection: Any = None

    def mark(self, table: DatabaseTable) -> object:
        row = "ROW(t.*)::text"  # a bare t would mean the column, if the table has one of that name
        checksum = (
            f"SELECT count(*), sum(hashtextextended({row}, 0))::text AS sum FROM {table.sql} t"
        )
        return self.query(checksum, _as_rows, table.label)

    def query[T](self, sql: str, use: Callable[[pa.RecordBatchReader], T], about: str) -> T:
        from adbc_driver_postgresql import dbapi

        try:
            with self._connect().cursor() as cursor:
                cursor.execute(sql)
                return use(cursor.fetch_record_batch())
        except (dbapi.Error, pa.ArrowException, OSError) as error:
            state = getattr(error, "sqlstate", None)
        self.close()
        cause = (
            "This user may not read it."
            if state == "42501"
            else f"Its SQLSTATE is {state or 'unknown'}."
        )
        raise ExtractError(f"In {self.label}, {about} cannot be read. {cause}")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _connect(self) -> Any:
        from adbc_driver_postgresql import dbapi

        if not self._connection:
            try:
                self._connection = dbapi.connect(self.label, autocommit=True)
            except dbapi.Error as error:
                raise ExtractError(
                    f"{self.label} cannot be reached: {' '.join(str(error).split())}"
                    " A password is taken from PGPASSWORD or ~/.pgpass."
                ) from None
            with self._connection.cursor() as cursor:
                cursor.executescript("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        return self._connection


def _as_rows(rows: pa.RecordBatchReader) -> list[dict[str, Any]]:
    return rows.read_all().to_pylist()


def _is_exotic(column: pa.Field) -> bool:
    is_opaque = isinstance(column.type, pa.BaseExtensionType) or pa.types.is_binary(column.type)
    return is_opaque or pa.types.is_dictionary(column.type)
