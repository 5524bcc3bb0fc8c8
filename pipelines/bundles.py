"""What trained and imported bundles have in common."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from etl import icd
from etl.summary import Row
from model.bundle import Bundle
from model.vocabulary import DEATH, Outcome, Vocabulary
from pipelines.outputs import new_folder
from pipelines.reports.render import render


def make_vocabulary(rows: list[Row], context: Sequence[str], **more: Any) -> Vocabulary:
    """From each outcome's `token`, `cases` and `only_sex`."""
    titles = icd.titles() | {DEATH: "Death"}
    outcomes = {row["token"]: Outcome(title=titles.get(row["token"], ""), **row) for row in rows}
    death = outcomes.pop(DEATH, Outcome(DEATH, titles[DEATH]))
    aliases = {a: b for a, b in icd.BRIDGE.items() if a not in outcomes and b in outcomes}
    return Vocabulary([*outcomes.values(), death], context, aliases, **more)


def made_now() -> Row:
    return {
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "castalia_version": version("castalia"),
    }


def save_bundle(bundle: Bundle, out: Path) -> None:
    with new_folder(out, "bundle") as draft:
        bundle.save(draft, render("model-card.md", bundle=bundle))
