"""Rows as CSV files."""

import csv
from collections.abc import Sequence
from pathlib import Path

from etl.summary import Row

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def interval_columns(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]


def flat(estimates: dict[str, Row | None]) -> Row:
    """Each estimate as three columns."""
    return {
        column: estimate and estimate[part]
        for name, estimate in estimates.items()
        for column, part in zip(interval_columns(name), ("value", "low", "high"), strict=True)
    }


def write_csv(file: Path, rows: list[Row], columns: Sequence[str] | None = None) -> None:
    def as_text(cell: object) -> object:
        """A spreadsheet would run it otherwise."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell

    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, columns or list({name: 0 for row in rows for name in row}))
        writer.writeheader()
        writer.writerows({name: as_text(cell) for name, cell in row.items()} for row in rows)
