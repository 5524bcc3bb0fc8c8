"""What a source must say: how its tables become people and their dated records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from etl.engines.store import DESCRIBING
from etl.extract import Reader, Table
from etl.records import Lookup, Records
from etl.settings import Settings, Site
from etl.sql import first_reason, literal, one_of

# A vector may be dated at any time, so adding some must not change who is followed.
IS_CONTACT = "kind NOT IN ('sex', 'birth', 'death', 'vector')"
NO_PARTNER = "no single row to join it to"  # such as a diagnosis without its contact
AWAITS_VISIT = "waits for the end of its visit"  # as `dropped`; see `Queries.visit_ends`
UNDATED_DEATH = "dead, but no date of death"


@dataclass(frozen=True)
class Queries:
    """A source's tables in the shared shapes."""

    people_table: str
    people: str  # from `people`, below
    lives: Sequence[Records]  # deaths and periods of follow-up
    records: Sequence[Records]  # all other kinds
    descriptions: str = "SELECT '' AS code, '' AS description WHERE FALSE"
    # source_id, visit_id, visit_start and visit_end. It is run only if some record awaits its
    # visit; that record is then known at the visit's end or, without one, at its own.
    visit_ends: str = ""


@dataclass(frozen=True)
class Source:
    tables: Callable[[Site], Sequence[Table]]  # all that it may read
    read: Callable[[Reader], Queries]
    signs: Sequence[Table]  # any of these shows `init` that an extract is of this kind
    options: type[Settings] = Settings  # the site file's table that is named after the source
    exclude_types: tuple[str, ...] = ()  # unless the site file says otherwise
    exclude_statuses: tuple[str, ...] = ()


def people(
    rows: object,
    source_id: str,
    sex: str,
    unreadable: str,
    birth: str | tuple[str, str, str],
    dropped: str = "NULL",
) -> str:
    """`birth` is a timestamp, or its year, month and day, of which the last two may be NULL."""
    year, month, day = (
        (f"{part}({birth})" for part in ("year", "month", "day"))
        if isinstance(birth, str)
        else birth
    )
    return f"""SELECT {source_id} AS source_id, {sex} AS sex, {unreadable} AS unreadable,
            CAST({year} AS BIGINT) AS birth_year, CAST({month} AS BIGINT) AS birth_month,
            CAST({day} AS BIGINT) AS birth_day, CAST({dropped} AS VARCHAR) AS left_out
        FROM {rows}"""


def records(rows: object, table: str, **given: str) -> Records:
    """`rows` is what follows FROM; each of RECORD_COLUMNS that is not given is NULL."""
    given = {"source_table": literal(table)} | given
    names = [name for name in DESCRIBING if name in given]
    lookup = Lookup({f"{n}_": given.pop(n) for n in names}, {n: f"{n}_" for n in names})
    return Records(str(rows), given, lookup)


def sex_of(
    text: str,
    female: Sequence[object] = ("f", "female", 8532),
    male: Sequence[object] = ("m", "male", 8507),
) -> str:
    spellings = {"female": female, "male": male}
    return first_reason(
        {
            sex: one_of(f"lower({text})", (str(s).lower() for s in own))
            for sex, own in spellings.items()
        }
    )


def coded(vocabulary: str, code: str) -> dict[str, str]:
    """The columns for a code whose vocabulary, where that is not NULL, is known."""
    return {
        "code": f"coalesce({vocabulary}, 'LOCAL') || '/' || coalesce({code}, 'UNKNOWN')",
        "source_value": f"IF({vocabulary} IS NULL, {code}, NULL)",
    }


def one_row_each(rows: object, keys: Sequence[str], columns: Sequence[str]) -> str:
    """Rows to join to. Copies become one; `is_single` is false where rows with one key differ."""
    listed = ", ".join(keys)
    values = "".join(f", max({column}) AS {column}" for column in columns)
    agree = " AND ".join(f"min({column}) IS NOT DISTINCT FROM max({column})" for column in columns)
    return f"SELECT {listed}{values}, {agree or 'TRUE'} AS is_single FROM {rows} GROUP BY {listed}"
