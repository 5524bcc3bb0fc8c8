"""The site file: one TOML file that says all that Castalia needs to know of a health system."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from etl.settings import Codes, Cohort, Compute, Lifestyle, Reading, TokenRules
from expectations.suites import Tolerances
from pipelines.errors import InputError

# The name becomes a folder and a Dagster partition.
Name = Annotated[str, StringConstraints(pattern=r"^\w([\w .-]{0,62}\w)?$")]


class Site(Reading):
    name: Name
    population: str | None = None
    cohort: Cohort = Cohort()
    codes: Codes = Codes()
    lifestyle: Lifestyle = Lifestyle()
    tokens: TokenRules = TokenRules()
    gates: Tolerances = Tolerances()
    engine: Compute = Compute()

    @property
    def population_name(self) -> str:
        return self.population or self.name


def load_site(file: Path) -> Site:
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return Site.model_validate(written, context={"folder": file.parent})
    except ValidationError as error:
        problems = "".join(f"\n- {_explain(detail)}" for detail in error.errors())
        raise InputError(f"The site file {file} has errors:{problems}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"The site file {file} cannot be read: {error}") from None


def _explain(detail: ErrorDetails) -> str:
    key = ".".join(part for part in detail["loc"] if isinstance(part, str) and part.isidentifier())
    if detail["type"] == "missing":
        return f"{key} is missing."
    if detail["type"] == "extra_forbidden":
        nearest = _nearest_key(key)
        return f"{key} is not a setting." + (f" Did you mean {nearest}?" if nearest else "")
    if key == "name":
        return "name may hold letters, digits and, between them, spaces, dots and hyphens."
    return f"{key}: {detail['msg'].removeprefix('Value error, ')}."


def _nearest_key(key: str) -> str | None:
    """By its last part, so that a key in the wrong table is found too."""
    keys = {"age": "cohort.cutoff.age", "after": "cohort.cutoff.after", "by": "cohort.cutoff.by"}
    for name, field in Site.model_fields.items():
        inner = getattr(field.annotation, "model_fields", {})
        keys |= {name: name} | {setting: f"{name}.{setting}" for setting in inner}
    matches = get_close_matches(key.rpartition(".")[2].lower(), keys, n=1)
    return keys[matches[0]] if matches else None
