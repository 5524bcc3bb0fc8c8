"""A site's lists of people: whom to include, whom to exclude, and whose records are one person's."""

from pathlib import Path

import pyarrow as pa

from etl.engines import Engine
from etl.errors import ExtractError
from etl.extract import Reader, Table
from etl.extract.text import read_head

MERGED = Table(
    "the list of merged records",
    {"from": "id", "to": "id"},
    aliases={"from": ("old_id", "from_id"), "to": ("new_id", "to_id")},
)
LONGEST_CHAIN = 64


def load_merges(reader: Reader) -> None:
    """The table `merges`: source_id, and the id `kept_as` at the end of its chain."""
    engine, file = reader.engine, reader.site.cohort.merged
    rows = reader.read_file(MERGED, file) if file else reader.nothing(MERGED)
    engine.table("merges_0", f"""SELECT DISTINCT "from" AS source_id, "to" AS kept_as FROM {rows}
        WHERE "from" IS DISTINCT FROM "to" """)  # fmt: skip
    step = 0
    if file:
        faulty = """SELECT 1 FROM merges_0 GROUP BY source_id
            HAVING count(*) > 1 OR max(source_id || kept_as) IS NULL"""
        if count := engine.count(f"({faulty})"):
            raise ExtractError(
                f"{file}: {count:,} ids are merged into two others, or lack a partner."
            )
        while count := engine.count(
            f"merges_{step} a JOIN merges_{step} b ON b.source_id = a.kept_as"
        ):
            if 2**step > LONGEST_CHAIN:
                raise ExtractError(f"{file}: {count:,} ids are merged in a circle.")
            engine.table(
                f"merges_{step + 1}",
                f"""SELECT a.source_id, coalesce(b.kept_as, a.kept_as) AS kept_as
                    FROM merges_{step} a LEFT JOIN merges_{step} b ON b.source_id = a.kept_as""",
            )
            step += 1
    engine.view("merges", f"SELECT * FROM merges_{step}")


def check_merges(engine: Engine, file: Path, people: str) -> None:
    both = "(SELECT source_id AS id FROM merges_0 UNION SELECT kept_as FROM merges_0)"
    unmatched_ids(engine, file, both, people)
    lost = f"""merges WHERE source_id IN (SELECT source_id FROM {people})
        AND kept_as NOT IN (SELECT source_id FROM {people} WHERE source_id IS NOT NULL)"""
    if count := engine.count(lost):
        raise ExtractError(f"{file}: {count:,} people are merged into an id that is not listed.")


def load_ids(reader: Reader, name: str, file: Path, people: str) -> int:
    """The table `name` of the listed ids, after merging. Returns how many of them match nobody.

    A heading matches nobody either, and so does no harm.
    """
    with file.open("rb") as stream:
        lines = read_head(stream, file, None, -1).split("\n")
    ids = [line.strip(" \t\N{NO-BREAK SPACE}\"',;") for line in lines]
    if ragged := sum(any(mark in id_ for mark in ",;\t") for id_ in ids):
        raise ExtractError(f"{file} must have one id on each line, and {ragged:,} lines have more.")
    engine = reader.engine
    engine.load(f"{name}_lines", pa.table({"line": pa.array(filter(None, ids), pa.string())}))
    engine.table(
        name,
        f"""SELECT DISTINCT coalesce(kept_as, source_id) AS source_id
            FROM (SELECT read_id(line) AS source_id FROM {name}_lines) LEFT JOIN merges USING (source_id)""",
    )
    listed = f"(SELECT source_id AS id FROM {name})"
    return engine.count(unmatched_ids(engine, file, listed, people))


def unmatched_ids(engine: Engine, file: Path, listed: str, people: str) -> str:
    """A query for the listed ids that match nobody. One that nearly does is refused."""
    unmatched = f"(SELECT id FROM {listed} EXCEPT SELECT source_id FROM {people})"
    others = f"(SELECT source_id FROM {people} EXCEPT SELECT id FROM {listed})"
    alike = "ltrim(lower(regexp_replace(id, '[ #(*].*', '')), '0') = ltrim(lower(source_id), '0')"
    near = engine.count(f"{others} JOIN {unmatched} ON {alike}")
    if near := near + engine.count(f"{listed} WHERE id IS NULL"):
        raise ExtractError(
            f"{file}: {near:,} ids match nobody because of leading zeros, letter case, scientific"
            " notation or a remark after them. A spreadsheet may have changed them."
        )
    return unmatched
