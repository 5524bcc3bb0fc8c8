"""An analysis's folder: a page of sections, and a CSV file for each table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from etl.summary import Row
from pipelines.outputs import MAY_LEAVE, STAYS, new_folder
from pipelines.reports.render import render
from pipelines.reports.tables import flat, write_csv
from pipelines.workspace import write_json, write_text


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    charts: Sequence[str] = ()
    rows: Sequence[Row] = ()


def write_page(
    out: Path,
    kind: str,
    title: str,
    sections: Sequence[Section],
    tables: Mapping[str, list[Row]],
    made_from: Row | None = None,
) -> None:
    notice = "" if kind in MAY_LEAVE else STAYS
    with new_folder(out, kind) as draft:
        if made_from:
            write_json(draft / "lineage.json", made_from)
        for name, rows in tables.items():
            nested = {
                column for row in rows for column, cell in row.items() if isinstance(cell, dict)
            }
            write_csv(
                draft / f"{name}.csv",
                [row | flat({c: row[c] for c in sorted(nested)}) for row in rows],
            )
        write_text(
            draft / "report.html",
            render("analysis.html", title=title, sections=sections, notice=notice),
        )
