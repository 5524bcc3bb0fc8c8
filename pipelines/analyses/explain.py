"""Why a model gives the risks that it does: for one person, and over many."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa

from etl import icd
from etl.duration import Duration
from etl.summary import Row
from model.bundle import Bundle
from model.explanation import shapley_values
from model.lives import NEVER, YEAR, Lives
from model.risk import model_risks
from model.typed import known_token
from model.vocabulary import SEX_TOKENS
from pipelines import progress
from pipelines.errors import InputError
from pipelines.outputs import EXPLANATION
from pipelines.reports import charts
from pipelines.reports.page import Section, write_page
from pipelines.starts import Starts

PAIRS_FOR_ONE, OUTCOMES_SHOWN = 32, 5
MOST_TOKENS, TOKENS_AT_ONCE = 300, 1000
FEWEST_PEOPLE, MATRIX_SIZE, FADING_SHOWN, LINKS_SHOWN = 6, 50, 8, 25
LAGS = (0, 1, 2, 5, 10, 20)  # where each band of years since a token starts
PERIODS = {"ever": slice(None), "under 5 years ago": slice(3), "over 10 years ago": slice(4, None)}
CAUTION = (
    "A fold change is a Shapley value for the log risk, against someone of the same sex and age with"
    " one ordinary diagnosis. It says what the model has learnt to associate, not what causes what."
)


def explain_person(
    bundle: Bundle, start: Starts, token: str | None, horizon: Duration, seed: int, out: Path
) -> None:
    vocabulary, lives, days = bundle.vocabulary, start.lives, horizon.nominal_days
    if len(lives.tokens) > MOST_TOKENS:
        raise InputError(f"This history is longer than the limit of {MOST_TOKENS} tokens.")
    [risks] = model_risks(bundle.network, lives, start.age, np.zeros(1), np.full(1, days))
    is_open = (lives.onsets()[0] == NEVER) & vocabulary.learnt
    chosen = np.argsort(-risks * is_open)[: min(OUTCOMES_SHOWN, is_open.sum())].tolist()
    if token:
        chosen = [vocabulary.tokens.index(known_token(token, vocabulary))]
        if chosen[0] >= len(is_open) or not is_open[chosen[0]]:
            raise InputError(
                f"This person has no risk of {token}: it is had, of the other sex, or no outcome."
            )
    rng = np.random.default_rng(seed)
    values = shapley_values(bundle.network, lives, start.age, days, PAIRS_FOR_ONE, rng)
    sections, table, age = [Section("How to read this", CAUTION)], [], start.age[0] / YEAR
    for i in chosen:
        outcome, fold = vocabulary.outcomes[i], float(np.exp(values[1:, i].sum()))
        rows = [
            {"token": vocabulary.tokens[own], "title": icd.titles().get(vocabulary.tokens[own], ""),
             "age": round(day / YEAR, 1), "fold": round(float(np.exp(value)), 3)}
            for (own, day), value in zip(lives.history.values[1:].tolist(), values[1:, i], strict=True)
        ]  # fmt: skip
        any_record = {"token": "any record", "fold": round(float(np.exp(values[0, i])), 3)}
        table += [
            {"outcome": outcome.token, "risk": float(risks[i]), **row}
            for row in (*rows, any_record)
        ]
        text = (
            f"The risk is {risks[i]:.2%}, {fold:.2f} times that with one ordinary diagnosis, which is"
            f" itself {any_record['fold']:.2f} times that with an empty record."
        )
        strongest = sorted(rows, key=lambda row: -abs(np.log(row["fold"])))[:10]
        sections.append(
            Section(
                f"{outcome.token} {outcome.title}", text, [charts.timeline(rows, age)], strongest
            )
        )
    write_page(
        out, EXPLANATION, f"Risks within {horizon} of age {age:.1f}", sections, {"folds": table}
    )


def explain_model(bundle: Bundle, starts: Starts, horizon: Duration, seed: int, out: Path) -> None:
    starts = starts.take(np.flatnonzero(starts.lives.history.counts <= MOST_TOKENS))
    sums, people = _by_token_and_lag(bundle, starts, horizon.nominal_days, seed)
    tokens, outcomes = np.array(bundle.vocabulary.tokens), bundle.vocabulary.outcomes
    seen = people[:, :, -1].sum(1) * ~np.isin(tokens, SEX_TOKENS)
    common = np.argsort(-np.array([o.cases or seen[i] for i, o in enumerate(outcomes)]))[
        :MATRIX_SIZE
    ]
    shown = {*tokens[common], *tokens[np.argsort(-seen)[:MATRIX_SIZE]]}
    links: list[Row] = []
    for period, lags in PERIODS.items():
        n = people[:, lags].sum(1)
        earlier, outcome = cells = np.nonzero((n >= FEWEST_PEOPLE) & (seen > 0)[:, None])
        folds = np.exp(sums[:, lags].sum(1)[cells] / n[cells]).round(3)
        columns = {
            "earlier": tokens[earlier],
            "outcome": tokens[outcome],
            "fold": folds,
            "people": n[cells],
        }
        links += [{"when": period, **row} for row in pa.table(columns).to_pylist()]
    charted = [row for row in links if row["earlier"] in shown and row["outcome"] in shown]
    strongest = sorted(
        (row for row in links if row["when"] == "ever"), key=lambda row: -row["fold"]
    )
    sections = [
        Section("The strongest links", CAUTION, rows=strongest[:LINKS_SHOWN]),
        *(
            Section(f"Tokens from {period}", "The commonest, in order of chapter.",
                    [charts.fold_matrix([row for row in charted if row["when"] == period], sorted(shown))])
            for period in list(PERIODS)[1:]
        ),
    ]  # fmt: skip
    on_death = sums[:, :, -1].sum(1) / np.maximum(seen, 1) * (seen >= 5 * FEWEST_PEOPLE)
    fading = [
        {
            "earlier": str(tokens[i]),
            "years": years,
            "fold": round(float(np.exp(sums[i, lag, -1] / n)), 3),
        }
        for i in np.argsort(-on_death)[:FADING_SHOWN]
        for lag, years in enumerate(LAGS)
        if (n := people[i, lag, -1]) >= FEWEST_PEOPLE and on_death[i] > 0
    ]
    chart = charts.lines(
        fading, ("years", "Years since, at least"), ("fold", "Fold change in death"), "earlier"
    )
    sections += [
        Section("How effects fade", "The tokens that raise the risk of death most.", [chart]),
        _embeddings(bundle),
    ]
    title = f"What the model has learnt, from {len(starts.age):,} people's risks within {horizon}"
    write_page(out, EXPLANATION, title, sections, {"links": links, "fading": fading})


def _by_token_and_lag(
    bundle: Bundle, starts: Starts, days: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """[token, lag, outcome]: the sum of the values among those at risk, and their number."""
    vocabulary, rng = bundle.vocabulary, np.random.default_rng(seed)
    shape = len(vocabulary.tokens), len(LAGS), len(vocabulary.outcomes)
    sums, people = np.zeros(shape), np.zeros(shape, np.int32)
    with progress.step("explaining") as update:
        for rows, lives in starts.lives.batches(len(starts.age), TOKENS_AT_ONCE):
            values = shapley_values(bundle.network, lives, starts.age[rows], days, 1, rng)
            at_risk = ((lives.onsets() == NEVER) & vocabulary.learnt)[lives.history.person]
            np.add.at(
                sums, cell := (lives.tokens, _lags(lives, starts.age[rows])), values * at_risk
            )
            np.add.at(people, cell, at_risk)
            update((rows[-1] + 1) / len(starts.age), "")
    return sums, people


def _lags(lives: Lives, age: np.ndarray) -> np.ndarray:
    return np.searchsorted(LAGS, (age[lives.history.person] - lives.ages) / YEAR, "right") - 1


def _embeddings(bundle: Bundle) -> Section:
    title, outcomes = "The embeddings", bundle.vocabulary.outcomes
    if not find_spec("umap"):
        return Section(title, 'For their map, install the extra: pip install "castalia[explain]".')
    if len(outcomes) < 5:
        return Section(title, "They are too few to map.")
    with progress.step("mapping the embeddings"):
        from umap import UMAP

        mapper = UMAP(
            min(30, len(outcomes) - 1),
            metric="cosine",
            min_dist=0.05,
            random_state=0,
            n_jobs=1,
            compatibility_layout=True,
        )
        places = mapper.fit_transform(bundle.network.outcome_embeddings().detach().cpu().numpy())
    rows = [
        {"x": x, "y": y, "chapter": icd.chapter(o.token)}
        for o, (x, y) in zip(outcomes, places.tolist(), strict=True)
    ]
    text = "A UMAP by cosine distance. Diseases that the model treats alike lie together."
    return Section(title, text, [charts.points(rows, ("x", ""), ("y", ""), "chapter")])
