"""Charts, drawn to SVG here so that a report needs no script and no network."""

from typing import Any

import altair as alt
import vl_convert
from markupsafe import Markup

from etl.summary import Row

GRID, ACCENT, MUTED = "#edf0f3", "#0f6e84", "#9aa5b1"
PALETTE = ["#0f6e84", "#e08a3c", "#7a5ea8", "#5a9e6f", "#c4535a", "#9aa5b1", "#d6b845", "#4f86c6",
           "#8c6d5a", "#d98cb3"]  # fmt: skip


def stacked_bars(rows: list[Row], x: str, colour: str, title: str) -> Markup:
    chart = alt.Chart(alt.InlineData(rows)).mark_bar()
    return _svg(
        chart.encode(
            alt.X(f"{x}:O", title=x.capitalize(), axis=alt.Axis(labelAngle=0, labelOverlap=True)),
            alt.Y("rows:Q", title=title, axis=alt.Axis(format="~s")),
            alt.Color(f"{colour}:N", title=None, scale=alt.Scale(range=PALETTE)),
        )
    )


def against_diagonal(rows: list[Row], x: tuple[str, str], y: tuple[str, str], log: bool) -> Markup:
    """A point for each disease, beside the line where the two agree. Axes are (field, title)."""
    values = [row[field] for row in rows for field in (x[0], y[0])]
    ends = [min(values) / 1.3, max(values) * 1.3] if log else [min(0.45, *values) - 0.02, 1]
    scale = alt.Scale(type="log" if log else "linear", domain=ends, nice=False)
    axis = alt.Axis(tickCount=5, format="~s" if log else ".1f")
    across = alt.X(f"{x[0]}:Q", title=x[1], scale=scale, axis=axis)
    up = alt.Y(f"{y[0]}:Q", title=y[1], scale=scale, axis=axis)
    diagonal = alt.Chart(alt.InlineData([{x[0]: end, y[0]: end} for end in ends]))
    points = alt.Chart(alt.InlineData(rows)).encode(across, up)
    layers = [
        diagonal.mark_line(color=MUTED, strokeDash=[4, 4], strokeWidth=1).encode(across, up),
        points.mark_circle(color=ACCENT, size=45, opacity=0.75),
    ]
    return _svg(alt.layer(*layers))


def auc_intervals(rows: list[Row]) -> Markup:
    base = alt.Chart(alt.InlineData(rows)).encode(
        alt.Y("label:N", sort=None, title=None, axis=alt.Axis(labelLimit=330, ticks=False))
    )
    across = alt.X("auc_low:Q", title="AUC within age and sex", scale=alt.Scale(zero=False))
    layers = [
        base.mark_rule(color=ACCENT).encode(across, x2="auc_high:Q"),
        base.mark_circle(color=ACCENT, size=55, opacity=1).encode(x="auc:Q"),
        base.mark_point(color=MUTED, size=35, shape="diamond").encode(x="baseline_auc:Q"),
    ]
    return _svg(alt.layer(*layers), width=560, height=19 * len(rows))


def _svg(chart: Any, width: int = 370, height: int = 270) -> Markup:
    styled = (
        chart.properties(width=width, height=height)
        .configure_view(stroke=None)
        .configure_axis(
            gridColor=GRID, domainColor=MUTED, labelFontSize=11, titleFontWeight="normal"
        )
    )
    return Markup(vl_convert.vegalite_to_svg(styled.to_dict(validate=False), allowed_base_urls=[]))
