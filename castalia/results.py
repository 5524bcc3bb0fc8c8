"""What the functions of the API return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Proposed:
    site: Path
    problems: list[str]  # what would still stop a build


@dataclass(frozen=True)
class Checked:
    every_row: bool  # the extract was small enough to be read whole


@dataclass(frozen=True)
class Built:
    report: Path
    people: int
    events: int
    tokens: int
    dropped_people: int
    dropped_rows: int


@dataclass(frozen=True)
class Trained:
    bundle: Path
    steps: int
    converged: bool  # else a limit of time or steps stopped it


@dataclass(frozen=True)
class Imported:
    bundle: Path
    notes: list[str]  # on labels that were merged or left out


@dataclass(frozen=True)
class Validated:
    report: Path
    summary: dict[str, Any]  # as in summary.json


@dataclass(frozen=True)
class Predicted:
    file: Path
    people: int
    left_out: dict[str, int]
    notes: list[str]  # how each question was understood, and which inputs the site lacks


@dataclass(frozen=True)
class Risk:
    token: str
    title: str
    risk: float
    seen: bool = True  # else training never saw the disease, and the risk goes by its name
    nearest: str | None = None  # the trained disease that is most like such a one


@dataclass(frozen=True)
class Sampled:
    folder: Path
    futures: int
    events: int  # that were sampled
    from_age: float | None  # None where they start on a date


@dataclass(frozen=True)
class Demo:
    sites: list[Path]
    bundle: Path
    validations: list[Validated]


@dataclass(frozen=True)
class Decided:
    """An entry of a site's record."""

    at: str
    action: str
    model: int | None
    reason: str
    details: dict[str, Any]
    text: str  # all of it but the time, as a sentence


@dataclass(frozen=True)
class Refreshed:
    outcome: str  # promoted, held back, unchanged or waiting
    said: list[str]  # what happened
    current: Path | None  # a link that always opens the current bundle


@dataclass(frozen=True)
class Model:
    number: int
    bundle: Path
    status: str  # current, or the last that was decided of it
    created_at: str
    training_end: str | None
    not_rebuildable: str | None  # why


@dataclass(frozen=True)
class Compared:
    decision: str  # what a refresh would do: promoted, held back or refused
    reason: str
    figures: dict[str, Any]


@dataclass(frozen=True)
class Erasure:
    listed: int
    found: int  # stored, or erased before; the others are kept out of later builds all the same
    sites: list[str]
    not_rebuildable: list[Path]  # the bundles that erased people trained


@dataclass(frozen=True)
class Pruned:
    models: list[int]
    stages: int


@dataclass(frozen=True)
class Rebuilt:
    folder: Path
    identical: bool
