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


@dataclass(frozen=True)
class Risk:
    token: str
    title: str
    risk: float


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
