"""Values as SQL text. Whatever a user wrote enters a query through here, so it stays a value."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path

Scalar = str | int | float | date | Path | None


def literal(value: Scalar) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, date):
        return f"DATE '{value.isoformat()}'"
    if isinstance(value, int | float):
        return repr(value)
    return "'" + str(value).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def one_of(expression: str, values: Iterable[Scalar]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{expression} IN ({listed})" if listed else "FALSE"


def first_reason(reasons: Mapping[str, str]) -> str:
    """The first name whose condition holds, else NULL."""
    branches = " ".join(f"WHEN {test} THEN {literal(name)}" for name, test in reasons.items())
    return f"CASE {branches} END" if branches else "CAST(NULL AS VARCHAR)"


def union(queries: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(f"({query})" for query in queries)


def days_between(start: str, end: str) -> str:
    return f"CAST(date_diff('day', {start}, {end}) AS INTEGER)"
