"""Charts, drawn to SVG here so that a report needs no network. An axis is a field and its title."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

import altair as alt
import vl_convert
from markupsafe import Markup

from etl.summary import Row
from pipelines.reports.bars import PALETTE

GRID, ACCENT, MUTED = "#edf0f3", "#0f6e84", "#9aa5b1"
WIDTH, HEIGHT, WIDE = 370, 270, 560

type Axis = tuple[str, str]


def drawn[**Arguments](
    make: Callable[Concatenate[list[Row], Arguments], Any],
) -> Callable[Concatenate[list[Row], Arguments], Markup]:
    """A chart as SVG, or as nothing if it has no rows."""

    @wraps(make)
    def svg(rows: list[Row], /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Markup:
        if not rows:
            return Markup()
        # Altair would check and copy every row, for each layer.
        spec = make(rows, *arguments, **options).to_dict(validate=False)
        spec["datasets"] = spec.get("datasets", {}) | {"rows": rows}
        spec["config"] = {
            "view": {"stroke": None},
            "legend": {"symbolOpacity": 1},
            "axis": {
                "gridColor": GRID,
                "domainColor": MUTED,
                "labelFontSize": 11,
                "titleFontWeight": "normal",
            },
        }
        return Markup(
            vl_convert.vegalite_to_svg(
                {"width": WIDTH, "height": HEIGHT} | spec, allowed_base_urls=[]
            )
        )

    return svg


@drawn
def against_diagonal(rows: list[Row], x: Axis, y: Axis, log: bool) -> Any:
    """Points beside the line where the two agree."""
    values = [row[field] for row in rows for field in (x[0], y[0])]
    ends = [min(values) / 1.3, max(values) * 1.3] if log else [min(0.45, *values) - 0.02, 1]
    scale = alt.Scale(type="log" if log else "linear", domain=ends, nice=False)
    axis = alt.Axis(tickCount=5, format=".1f" if not log else "~s" if ends[1] > 2 else "~%")
    across = alt.X(f"{x[0]}:Q", title=x[1], scale=scale, axis=axis)
    up = alt.Y(f"{y[0]}:Q", title=y[1], scale=scale, axis=axis)
    diagonal = alt.Chart(alt.InlineData([{x[0]: end, y[0]: end} for end in ends]))
    return alt.layer(
        diagonal.mark_line(color=MUTED, strokeDash=[4, 4], strokeWidth=1).encode(across, up),
        _chart().mark_circle(color=ACCENT, size=45, opacity=0.75).encode(across, up),
    )


@drawn
def points(rows: list[Row], x: Axis, y: Axis, colour: str | None = None) -> Any:
    chart = _chart().mark_circle(color=ACCENT, size=45, opacity=0.75).encode(*_axes(x, y))
    if not colour:
        return chart
    colours = alt.Color(f"{colour}:N", title=None, scale=alt.Scale(scheme="tableau20"))
    return chart.encode(colours).properties(width=WIDE, height=WIDE * 3 // 4)


@drawn
def lines(rows: list[Row], x: Axis, y: Axis, colour: str) -> Any:
    """With a band where the rows have an interval."""
    base = _chart().encode(*_axes(x, y), _colours(colour))
    line = base.mark_line(point=len(rows) < 30)
    if f"{y[0]}_low" not in rows[0]:
        return line
    band = base.mark_area(opacity=0.15).encode(
        alt.Y(f"{y[0]}_low:Q", title=y[1]), y2=f"{y[0]}_high:Q"
    )
    return alt.layer(line, band)


@drawn
def intervals(rows: list[Row], field: str, title: str, beside: str | None = None) -> Any:
    """A forest plot: a line for each `label`."""
    base = _chart().encode(
        alt.Y("label:N", sort=None, title=None, axis=alt.Axis(labelLimit=330, ticks=False))
    )
    across = alt.X(f"{field}_low:Q", title=title, scale=alt.Scale(zero=False))
    layers = [
        base.mark_rule(color=ACCENT).encode(across, x2=f"{field}_high:Q"),
        base.mark_circle(color=ACCENT, size=55, opacity=1).encode(x=f"{field}:Q"),
    ]
    if beside:
        layers.append(
            base.mark_point(color=MUTED, size=35, shape="diamond").encode(x=f"{beside}:Q")
        )
    return alt.layer(*layers).properties(width=WIDE, height=19 * len(rows) + 10)


@drawn
def timeline(rows: list[Row], until: float) -> Any:
    """Each `token`'s `fold` change, at its `age`."""
    base = _chart().encode(
        alt.X("age:Q", title="Age", scale=alt.Scale(zero=False, domainMax=until, padding=30)),
        alt.Y(
            "fold:Q",
            title="Fold change in risk",
            scale=alt.Scale(type="log", nice=False, padding=30),
        ),
    )
    return alt.layer(
        base.mark_rule(color=MUTED).encode(y2=alt.datum(1)),
        base.mark_circle(color=ACCENT, size=70, opacity=1),
        base.mark_text(dy=-11, fontSize=11).encode(text="token:N"),
    ).properties(width=900)


@drawn
def fold_matrix(rows: list[Row], order: list[str]) -> Any:
    """The `fold` change that each `earlier` token puts on each `outcome`."""
    shades = alt.Scale(
        type="log", domain=[0.25, 1, 4], range=[ACCENT, "white", "#c4535a"], clamp=True
    )
    axis = alt.Axis(labelFontSize=9, ticks=False)
    return (
        _chart()
        .mark_rect()
        .encode(
            alt.X("outcome:N", sort=order, title="Risk of", axis=axis),
            alt.Y("earlier:N", sort=order, title="Earlier token", axis=axis),
            alt.Color("fold:Q", scale=shades, title="Fold change"),
        )
        .properties(width=WIDE, height=WIDE)
    )


@drawn
def heat_map(rows: list[Row], x: Axis, y: str, shade: str) -> Any:
    """With `x` counting backwards."""
    return (
        _chart()
        .mark_rect()
        .encode(
            alt.X(f"{x[0]}:O", title=x[1], sort="descending", axis=alt.Axis(labelAngle=0)),
            alt.Y(f"{y}:N", title=None, sort=None),
            alt.Color(f"{shade}:Q", scale=alt.Scale(type="sqrt", range=["white", ACCENT])),
        )
    )


def _chart() -> alt.Chart:
    return alt.Chart(alt.NamedData("rows"))


def _axes(x: Axis, y: Axis) -> tuple[alt.X, alt.Y]:
    free = alt.Scale(zero=False)
    return alt.X(f"{x[0]}:Q", title=x[1], scale=free), alt.Y(f"{y[0]}:Q", title=y[1], scale=free)


def _colours(field: str) -> alt.Color:
    return alt.Color(f"{field}:N", title=None, sort=None, scale=alt.Scale(range=PALETTE))
