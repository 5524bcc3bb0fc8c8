"""The site file: one TOML file that says all that Castalia needs to know of a health system."""

import shlex
import tomllib
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    Strict,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic_core import ErrorDetails

from etl import settings
from etl.sources import SOURCES
from expectations.suites import Tolerances
from model.presets import PRESETS
from pipelines.errors import InputError

PAPER_GROUPS = {
    "cardiovascular": ("I20-I25", "I63", "I64", "G45"),
    "dementia": ("F00", "F01", "F03", "G30", "G31"),
}


class Validating(settings.Settings):
    """What a validation adds for this site."""

    people: settings.SitePath | None = None
    id: str = "source_id"
    subgroups: Annotated[tuple[str, ...], BeforeValidator(settings.as_list)] = ()
    groups: dict[str, tuple[settings.CategoryRange, ...]] = Field(default_factory=dict)
    scores: dict[str, str] = Field(default_factory=dict)  # a column, and the group that it predicts

    @property
    def all_groups(self) -> dict[str, tuple[str, ...]]:
        return PAPER_GROUPS | self.groups

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.subgroups or self.scores) and not self.people:
            raise ValueError("subgroups and scores are columns of a file; name it as `people`")
        if "death" in self.groups or {"sex", "age"} & set(self.subgroups):
            raise ValueError("the group death, and the subgroups sex and age, are always there")
        if unknown := set(self.scores.values()) - {*self.all_groups, "death"}:
            raise ValueError(f"scores name {', '.join(sorted(unknown))}, which `groups` lacks")
        return self


def _cron(line: str) -> str:
    try:
        next(CronSim(line, datetime.now()))
    except CronSimError, StopIteration:
        raise ValueError('write a cron line, such as "0 3 5 * *" for 03:00 on each 5th') from None
    return line


def _preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"choose from {', '.join(PRESETS)}")
    return name


def _words(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


class Refreshing(settings.Settings):
    """When and how this site's model is trained again."""

    schedule: Annotated[str, AfterValidator(_cron)] | None = None
    watch: Annotated[bool, Strict()] = False
    ready: settings.SitePath | None = None
    quiet_seconds: float = Field(30, ge=0, le=43_200)
    preset: Annotated[str, AfterValidator(_preset)] = "default"
    minutes: float | None = Field(None, gt=0, allow_inf_nan=False)
    steps: int | None = Field(None, gt=0)
    seed: int = Field(0, ge=0, lt=2**31)
    start: Literal["scratch", "current"] = "scratch"
    calibration_margin: float = Field(0.15, gt=0, le=1)
    keep: int | None = Field(None, ge=1)
    on_failure: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()


class Site(settings.Site):
    refresh: Refreshing = Refreshing()
    validation: Validating = Validating()
    population: str | None = None
    gates: Tolerances = Tolerances()

    @property
    def population_name(self) -> str:
        return self.population or self.name

    @model_validator(mode="after")
    def _has_files_to_watch(self) -> Self:
        if self.refresh.watch and not isinstance(self.path, Path):
            raise ValueError("a database has no files to watch; give [refresh] a schedule instead")
        return self


def load_site(file: Path) -> Site:
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"The site file {file} cannot be read: {error}") from None
    return as_site(written, file)


def as_site(written: dict[str, Any], file: Path) -> Site:
    if (source := str(written.get("source"))) not in SOURCES:
        raise InputError(f"In the site file {file}, source must be one of {', '.join(SOURCES)}.")
    try:
        site = _model(source).model_validate(
            {source: {}} | written, context={"folder": file.parent}
        )
        return with_engine(site, None)
    except ValidationError as error:
        problems = dict.fromkeys(f"\n- {_explain(detail, source)}" for detail in error.errors())
    # Raised out here so that the original, which quotes the file, is not chained to it.
    raise InputError(f"The site file {file} has errors:{''.join(problems)}")


def with_engine(site: Site, name: str | None) -> Site:
    """The engine of this name, else the site file's, else Spark if the file points to one."""
    if not name and "name" in site.engine.model_fields_set:
        name = site.engine.name
    name = name or ("spark" if site.needs_spark or site.engine.url else "duckdb")
    if name not in ("duckdb", "spark"):
        raise InputError(f"There is no engine {name!r}. Choose duckdb or spark.")
    if site.needs_spark and name != "spark":
        raise InputError("Only the engine spark can read a catalog.")
    return site.on(name)


def as_reading(given: dict[str, Any]) -> settings.Reading:
    """From the arguments of `init`, where the source may be left open."""
    if given["source"] not in ("", *SOURCES):
        raise InputError(f"source must be one of {', '.join(SOURCES)}.")
    try:
        return settings.Reading.model_validate(given)
    except ValidationError as error:
        problems = " ".join(_explain(detail, "") for detail in error.errors())
    raise InputError(problems)


@cache
def _model(source: str) -> type[Site]:
    """A source's own options stand in the table of its name."""
    return create_model(
        "Site", __base__=Site, options=(SOURCES[source].options, Field(alias=source))
    )


def _explain(detail: ErrorDetails, source: str) -> str:
    key = ".".join(part for part in detail["loc"] if isinstance(part, str) and "[" not in part)
    if detail["type"] == "missing":
        return f"{key} is missing."
    if detail["type"] == "extra_forbidden":
        table, _, name = key.rpartition(".")
        # By its last part, so that a key in the wrong table is found too; its own table wins a tie.
        keys = sorted(_keys(_model(source)), key=lambda known: known.rpartition(".")[0] == table)
        by_name = {known.rpartition(".")[2]: known for known in keys}
        by_name |= dict.fromkeys(["master", "remote"], "engine.url")  # as Spark calls it
        nearest = get_close_matches(name.lower(), by_name, n=1)
        return f"{key} is not a setting." + (
            f" Did you mean {by_name[nearest[0]]}?" if nearest else ""
        )
    if key == "name":
        return "name may hold letters, digits and, between them, spaces, dots and hyphens."
    return f"{key}: {detail['msg'].removeprefix('Value error, ')}.".removeprefix(": ")


def _keys(annotation: Any, table: str = "") -> list[str]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys(inner, table)]
    names = {
        table + (field.alias or name): field for name, field in annotation.model_fields.items()
    }
    return [
        key for name, field in names.items() for key in (name, *_keys(field.annotation, f"{name}."))
    ]
