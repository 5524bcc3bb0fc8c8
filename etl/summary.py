"""What a stage says about its work: counts only, so that it can be logged, judged and shown."""

from dataclasses import dataclass, field
from typing import Any

type Row = dict[str, Any]


@dataclass
class Summary:
    measures: list[Row] = field(default_factory=list)  # what the gates judge
    counts: dict[str, list[Row]] = field(default_factory=dict)  # what the data report shows
    facts: dict[str, Any] = field(default_factory=dict)

    def measure(self, check: str, count: int, of: int = 1, where: str = "") -> None:
        self.measures.append({"check": check, "where": where, "count": int(count), "of": int(of)})


def total(rows: list[Row], column: str = "rows", **matching: Any) -> int:
    """The sum of a column over the rows that have the given values."""
    return sum(
        row[column] for row in rows if all(row[key] == value for key, value in matching.items())
    )
