"""A site's vocabulary, from the training people up to the cut-off and nothing else."""

import re

import numpy as np

from etl.inputs import PREFIXES, latest_values, some_vectors
from etl.summary import Row
from model.vectors import parse
from model.vocabulary import SEX_TOKENS, Vocabulary, level_tokens
from pipelines.build import Build
from pipelines.bundles import make_vocabulary

MOST_OF_A_KIND = 500
QUANTILES = (0.03, 0.1, 0.25, 0.5, 0.7, 0.85, 0.93, 0.98)  # disease mostly lies at the ends
FEWEST_BEYOND_AN_EDGE = 10


def site_vocabulary(build: Build, without: tuple[str, ...] = ()) -> Vocabulary:
    counts, least = build["splits"].summary.counts, build.site.cohort.min_cases
    unwanted = (*SEX_TOKENS, *without)
    common = [r for r in counts["train_context"] if not any(u in r["token"] for u in unwanted)]
    context = [row["token"] for row in common if ":" not in row["token"]]
    inputs = [token for prefix in PREFIXES.values() for token in _commonest(common, prefix)]
    carriers = [
        row["token"]
        for row in common
        if re.fullmatch(r"\w+:vector(-\w+)?", row["token"]) and row["token"] not in inputs
    ]
    edges, vectors = {}, {}
    if inputs or carriers:
        with build.reading("splits") as engine:
            vectors = {token: _scale(parse(some_vectors(engine, token))) for token in carriers}
            if any(token.startswith(PREFIXES["measurements"]) for token in inputs):
                found = {row["token"]: _edges(row) for row in latest_values(engine, QUANTILES)}
                edges = {token: found[token] for token in inputs if token in found}
    for token in (*inputs, *carriers):
        context += level_tokens(token, edges.get(token, []))
    return make_vocabulary(
        [row for row in counts["train_cases"] if row["cases"] >= least],
        context,
        repeats=build.site.tokens.occurrences == "all",
        edges=edges,
        vectors=vectors,
    )


def _commonest(rows: list[Row], prefix: str) -> list[str]:
    own = sorted(
        (row for row in rows if row["token"].startswith(prefix)), key=lambda r: -r["people"]
    )
    return sorted(row["token"] for row in own[:MOST_OF_A_KIND])


def _edges(row: Row) -> list[float]:
    """Rounded, and far enough in that none is an outlying person's value."""
    return sorted(
        {
            float(f"{value:.3g}")
            for share, value in zip(QUANTILES, row["quantiles"], strict=True)
            if min(share, 1 - share) * row["people"] >= FEWEST_BEYOND_AN_EDGE
        }
    )


def _scale(vectors: np.ndarray) -> list[list[float]]:
    """Each number's centre and spread. The outermost people count as the next ones in."""
    ordered = np.sort(vectors.astype(float), 0)
    beyond = min(FEWEST_BEYOND_AN_EDGE, (len(ordered) - 1) // 4)
    inner = ordered.clip(ordered[beyond], ordered[-1 - beyond])
    # A number that few people have is scaled by its order of magnitude, which tells nobody's value.
    magnitude = 10 ** np.log10(np.where(np.ptp(ordered, 0) > 0, np.ptp(ordered, 0), 1)).round()
    spread = np.array(
        [float(f"{s:.3g}") for s in np.where(np.ptp(inner, 0) > 0, inner.std(0), magnitude)]
    )
    return [((inner.mean(0) / spread).round(2) * spread).tolist(), spread.tolist()]
