"""Where an extract's tables are: a folder, a zip file, a DuckDB file, PostgreSQL or Spark's catalog."""

import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path, PurePosixPath

from etl.engines import demand_spark
from etl.errors import ExtractError
from etl.extract.files import ENDINGS, DeltaFolder, File, ZipMember
from etl.extract.parts import Part, digest
from etl.extract.table import Table
from etl.settings import Site, is_catalog

NOT_DATA = (".md", ".pdf", ".html", ".json", ".sql", ".log", ".crc", ".md5", ".sha256", ".r", ".py",
            ".sas", ".toml", ".sas7bndx", ".sas7bcat")  # fmt: skip
DEEPEST_DELIVERY = 4

Entry = Path | zipfile.Path


class Container(ABC):
    label: str

    @abstractmethod
    def find(self, table: Table) -> list[Part]:
        """None is no error."""

    @abstractmethod
    def tables(self) -> dict[str, list[Part]]:
        """Everything that could be a table."""

    def close(self) -> None:  # noqa: B027
        pass


class NoTables(Container):
    """In place of an extract whose events are stored."""

    label = "the stored events"

    def find(self, table: Table) -> list[Part]:
        return []

    def tables(self) -> dict[str, list[Part]]:
        return {}


class Folder(Container):
    """A table is `name.csv`, `name_001.csv` or `name/`, in any letter case. A zip is a folder."""

    def __init__(self, root: Path) -> None:
        self.label, self._given = str(root), root

    @cached_property
    def _top(self) -> list[Entry]:
        entries = _children(self._given)
        while len(entries) == 1 and _is_folder(entries[0]) and entries[0].name != "data":
            entries = _children(entries[0])  # the folder that zipping wraps around a delivery
        return entries

    def find(self, table: Table) -> list[Part]:
        if set(table.name) & set("*/."):
            return [
                part
                for place, entry in _walk(self._top)
                if fnmatch(str(place).lower(), table.name.lower()) and not _is_folder(entry)
                for part in _parts(entry, place, table.name)
            ]
        entries = (
            _walk(self._top, table)
            if table.yearly
            else ((PurePosixPath(e.name), e) for e in self._top)
        )
        found = [(place, entry, m) for place, entry in entries if (m := table.match(entry.name))]
        found = [row for row in found if not row[2]["plural"]] or found
        if any(_is_readable(entry) for _, entry, match in found if not match["number"]):
            # person.xlsx may lie beside person.csv
            found = [row for row in found if _is_readable(row[1]) or row[2]["number"]]
        whole = [entry.name for _, entry, match in found if not match["number"]]
        if not table.yearly and len(whole) + (len(found) > len(whole)) > 1:
            names = ", ".join(entry.name for _, entry, _ in found[:3])
            raise ExtractError(
                f"The table {table.name} is in {self.label} more than once ({names}). Keep one."
            )
        return _distinct(
            [part for place, entry, _ in found for part in _parts(entry, place, table.name)]
        )

    def tables(self) -> dict[str, list[Part]]:
        readable = (entry for entry in self._top if _is_readable(entry))
        return {
            entry.name.split(".")[0]: [
                p for p in _leaves(entry, PurePosixPath(entry.name)) if _has_rows(p)
            ]
            for entry in readable
        }


class Extract:
    """A site's tables, and those of its vocabulary. A database is read in one snapshot."""

    def __init__(self, main: Container, vocabulary: Container | None) -> None:
        self.main, self.vocabulary = main, vocabulary
        self._found: dict[tuple[str, ...], list[Part]] = {}

    def find(self, table: Table) -> list[Part]:
        if table.path:
            if not table.path.exists():
                raise ExtractError(f"The table {table.name} is not at {table.path}.")
            return _distinct(_parts(table.path, PurePosixPath(table.path.name), table.name))
        if (key := (table.name, *table.other_names)) not in self._found:
            shared = self.vocabulary.find(table) if table.vocabulary and self.vocabulary else []
            self._found[key] = shared + self.main.find(table)
        return self._found[key]

    def fingerprint(self, tables: Iterable[Table]) -> str:
        return digest(part.mark() for table in tables for part in self.find(table))

    def close(self) -> None:
        for container in filter(None, (self.main, self.vocabulary)):
            container.close()


def open_extract(site: Site, spill: Path) -> Extract:
    """`spill` is for the Spark that a catalog needs."""

    def container(path: Path | str, schemas: tuple[str, ...]) -> Container:
        if not is_catalog(path):
            return open_container(path, schemas)
        demand_spark()
        from etl.extract.catalog import Catalog

        return Catalog(str(path), site.engine, spill)

    has_own = site.vocabulary and site.vocabulary != site.path
    vocabulary = container(site.vocabulary, ()) if site.vocabulary and has_own else None
    return Extract(container(site.path, site.schemas), vocabulary)


def open_container(path: Path | str, schemas: tuple[str, ...] = ()) -> Container:
    from etl.extract import databases

    if isinstance(path, str):
        return databases.Postgres(path, schemas)
    if path.is_file() and path.suffix.lower() in (".duckdb", ".db", ".ddb"):
        return databases.DuckDBFile(path, schemas)
    if not (path.exists() and _is_folder(path)):
        raise ExtractError(f"{path} is not a folder, a zip file or a DuckDB file. Check `path`.")
    return Folder(path)


def _is_delta(entry: Entry) -> bool:
    return entry.is_dir() and (entry / "_delta_log").is_dir()


def _is_folder(entry: Entry) -> bool:
    is_zip = isinstance(entry, Path) and entry.suffix.lower() == ".zip"
    return is_zip or (entry.is_dir() and not _is_delta(entry))


def _is_readable(entry: Entry) -> bool:
    return _is_folder(entry) or _is_delta(entry) or entry.name.lower().endswith(ENDINGS)


def _has_rows(part: Part) -> bool:
    return isinstance(part, DeltaFolder) or part.place.name.lower().endswith(ENDINGS)


def _children(folder: Entry) -> list[Entry]:
    if isinstance(folder, Path) and not folder.is_dir():
        try:
            folder = zipfile.Path(folder)
        except zipfile.BadZipFile:
            raise ExtractError(
                f"{folder} is not a whole zip file. It may have been cut off."
            ) from None
    children: list[Entry] = [
        child
        for child in folder.iterdir()
        if not child.name.startswith((".", "_", "~$"))
        and not child.name.lower().endswith(NOT_DATA)
        and not (child.is_dir() and (child / "castalia-workspace.json").exists())
    ]
    return sorted(children, key=lambda child: child.name)


def _walk(
    entries: list[Entry], until: Table | None = None, above: PurePosixPath | None = None
) -> Iterator[tuple[PurePosixPath, Entry]]:
    for entry in entries:
        yield (place := (above or PurePosixPath()) / entry.name), entry
        is_table = until and until.match(entry.name)
        if _is_folder(entry) and len(place.parts) < DEEPEST_DELIVERY and not is_table:
            yield from _walk(_children(entry), until, place)


def _leaves(entry: Entry, place: PurePosixPath) -> list[Part]:
    if _is_folder(entry):
        return [part for child in _children(entry) for part in _leaves(child, place / child.name)]
    if isinstance(entry, Path):
        return [DeltaFolder(entry, place) if entry.is_dir() else File(entry, place)]
    return [ZipMember(Path(str(entry.root.filename)), entry.at, place)]


def _parts(entry: Entry, place: PurePosixPath, table: str) -> list[Part]:
    parts = _leaves(entry, place)
    if other := next((part for part in parts if not _has_rows(part)), None):
        raise ExtractError(
            f"{other.label} belongs to the table {table} but is not CSV, Parquet, Delta or SAS."
            " Convert it, or move it away if it holds no rows."
        )
    return parts


def _distinct(parts: list[Part]) -> list[Part]:
    seen: dict[str, Part] = {}
    for part in parts:
        shard = re.sub(r"\.\w+(\.gz)?$", "", str(part.place))
        if seen.setdefault(shard, part) is not part:
            raise ExtractError(
                f"{seen[shard].label} and {part.place.name} look like one shard. Keep one."
            )
    return parts
