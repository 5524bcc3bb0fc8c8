"""Reading and checking the arguments that the functions of the API share."""

import math
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.errors import InputError

if TYPE_CHECKING:
    from etl.duration import Duration
    from pipelines.runner import Runner

type PathLike = str | Path


def open_runner(
    site: PathLike,
    workspace: PathLike | None,
    bundle: PathLike | None = None,
    engine: str | None = None,
) -> Runner:
    from pipelines.runner import Runner

    return Runner(
        as_path(site),
        as_path(workspace) if workspace else None,
        as_path(bundle) if bundle else None,
        engine,
    )


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def as_day(at: date | str) -> date:
    try:
        return datetime.fromisoformat(str(at)).date()
    except ValueError:
        raise InputError(f"at: {at!r} is not a date; write it like 2020-06-30.") from None


def as_duration(horizon: str, name: str = "horizon") -> Duration:
    from etl.duration import Duration

    try:
        return Duration.parse(horizon)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**31:
        raise InputError("seed must be between 0 and 2,147,483,647.")


def check_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not 0 < number < math.inf:
            raise InputError(f"{name} must be a number above 0.")
