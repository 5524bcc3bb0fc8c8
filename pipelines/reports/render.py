"""Templates, and the ways they write numbers."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from pipelines.disclosure import SMALLEST_COUNT


def count(number: int | None) -> str:
    return f"<{SMALLEST_COUNT}" if number is None else f"{number:,}"


def interval(estimate: dict[str, float], spec: str = ".3f") -> str:
    return "{value:{s}} ({low:{s}} to {high:{s}})".format(**estimate, s=spec)


def cell(value: Any) -> str:
    if isinstance(value, dict):
        return interval(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def setting(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {setting(part)}" for name, part in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("pipelines.reports"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell, "count": count, "interval": interval, "setting": setting}
    return environment.get_template(template).render(values)
