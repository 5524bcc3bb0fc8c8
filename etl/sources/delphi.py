"""Delphi's binary files: (person, age in days, token), beside labels.csv."""

import re
from datetime import date

import pyarrow as pa
from pydantic import Field

from etl.extract import Reader, Table
from etl.settings import Settings
from etl.sources.base import Queries, Source, people, records
from etl.sql import first_reason, literal

LIVES = Table("*.bin", {"person": "id", "age": "integer", "token": "integer"}, needed=True)
LABELS = Table("labels.csv", {}, needed=True)
BIRTH = date(1940, 1, 1)  # the files have no calendar, so everyone is given this one


class Options(Settings):
    followed_to_age: int | None = Field(None, ge=1, le=120)


def read(reader: Reader) -> Queries:
    lives = reader.read(LIVES)
    # Labels hold unquoted commas, so they are lines. The first is padding, which is not stored.
    labels = reader.read_lines(LABELS)[1:]
    meanings = {
        "token": pa.array(range(len(labels)), pa.int64()),
        "code": pa.array(map(_code, labels), pa.string()),
    }
    reader.engine.load("labels", pa.table(meanings))
    rows = f"{lives} LEFT JOIN labels USING (token)"
    reader.engine.table(
        "delphi_people",
        f"""SELECT person, min(code) FILTER (WHERE code IN ('female', 'male')) AS sex FROM {rows}
            GROUP BY person""",
    )
    dated = {
        "source_id": "person",
        "time": f"{literal(BIRTH)} + CAST(least(age, 400000) AS INTEGER)",
    }
    events = records(
        f"{rows} WHERE coalesce(code, '') NOT IN ('female', 'male', 'death')",
        "lives",
        **dated,
        code="code",
        kind="IF(starts_with(code, 'LIFESTYLE/'), 'observation', 'diagnosis')",
        unreadable=first_reason({"token": "code IS NULL"}),
        dropped=first_reason({"no event": "code = 'none'"}),
    )
    ends = [records(f"{rows} WHERE code = 'death'", "lives", kind="'death'", **dated)]
    if age := reader.site.options.followed_to_age:
        period = {"time": literal(BIRTH), "end_time": f"{literal(BIRTH)} + {round(age * 365.25)}"}
        ends.append(
            records("delphi_people", "follow-up", source_id="person", kind="'period'", **period)
        )
    everyone = people("delphi_people", "person", "sex", "CAST(NULL AS VARCHAR)", literal(BIRTH))
    return Queries("lives", everyone, ends, [events])


def token_of(label: str) -> str | None:
    system, _, name = (code := _code(label)).rpartition("/")
    if code in ("female", "male"):
        return f"sex_{code}"
    return None if code == "none" or system == "LOCAL" else name


def _code(label: str) -> str:
    words = re.sub(r"[\s_]+", " ", label.strip(' "')).lower()
    if words in ("female", "male", "death"):
        return words
    if words in ("no event", "healthy"):
        return "none"
    if re.fullmatch("(bmi|smoking|alcohol) (low|mid|high)", words):
        return f"LIFESTYLE/{words.replace(' ', '_')}"
    first = words.split(" ")[0].upper()
    return f"ICD10/{first}" if re.fullmatch(r"[A-Z]\d[\dA-Z]|QA0", first) else f"LOCAL/{first}"


SOURCE = Source(lambda _: [LIVES, LABELS], read, [LIVES], Options)
