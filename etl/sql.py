"""Values as SQL text. Whatever a user wrote enters a query through here, so it stays a value."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path

type Scalar = str | int | float | date | Path | None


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


def case(branches: Mapping[str, object], otherwise: object = "NULL") -> str:
    """The value beside the first condition that holds."""
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in branches.items())
    return f"CASE {whens} ELSE {otherwise} END"


def first_reason(reasons: Mapping[str, str]) -> str:
    """The first name whose condition holds, else NULL."""
    # Reversed, so that of two names with one condition the first stays.
    names = {test: literal(name) for name, test in reversed([*reasons.items()])}
    return (
        case({test: names[test] for test in reasons.values()}) if names else "CAST(NULL AS VARCHAR)"
    )


def union(queries: Iterable[str]) -> str:
    return "\nUNION ALL\n".join(f"({query})" for query in queries)


def days_between(start: str, end: str) -> str:
    return f"CAST(date_diff('day', {start}, {end}) AS INTEGER)"
