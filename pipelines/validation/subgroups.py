"""Whether the model does as well for everyone."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import fdtrc

from etl.summary import Row
from model.evaluation.cohort import Cohort
from model.evaluation.estimates import Estimate, chi_squared
from model.evaluation.result import Evaluation
from model.vocabulary import SEXES
from pipelines.disclosure import is_small, rounded
from pipelines.reports.tables import flat
from pipelines.validation.figures import WITHHELD, aucs, overview
from pipelines.validation.judging import Judge
from pipelines.validation.people import at_most

# A level's name is the site's own text, so only a common one is shown.
FEWEST_IN_LEVEL, MOST_LEVELS = 100, 12
MOST_SOURCES, PEOPLE_BY_SOURCE = 3, 20_000
SIGNIFICANCE = 0.05
EVERYONE, REST = "everyone", "all others"

type Levels = dict[str, Evaluation]


def by_sex_and_age(whole: Evaluation) -> dict[str, Levels]:
    return {
        "sex": whole.by(lambda stratum: SEXES[stratum.sex + 1]),
        "age": whole.by(lambda stratum: decade(stratum.age)),
    }


def decade(age: int) -> str:
    return f"{age // 10 * 10} to {age // 10 * 10 + 9}"


def levels_of(values: pa.ChunkedArray) -> dict[str, np.ndarray]:
    """The people of each common value, whatever its letter case, and of all the rest."""
    coded = pc.fill_null(values, "not given").combine_chunks().dictionary_encode()
    spelt, spellings = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    usual = dict[str, int]()
    for i in np.argsort(-np.bincount(spelt), kind="stable").tolist():
        usual.setdefault(spellings[i].casefold(), i)
    code = np.array([usual[name.casefold()] for name in spellings], int)[spelt]
    sizes = np.bincount(code)
    names = [n + " (as given)" * n.casefold().startswith((EVERYONE, REST)) for n in spellings]
    common = [
        i for i in np.argsort(-sizes, kind="stable")[:MOST_LEVELS] if sizes[i] >= FEWEST_IN_LEVEL
    ]
    levels = {names[i]: np.flatnonzero(code == i) for i in sorted(common, key=names.__getitem__)}
    rest = np.flatnonzero(~np.isin(code, common))
    return levels | ({REST: rest} if len(rest) else {})


def by_column(judge: Judge, cohort: Cohort, values: pa.ChunkedArray) -> Levels:
    return {name: judge.evaluate(cohort.take(people)) for name, people in levels_of(values).items()}


def by_source(judge: Judge, cohort: Cohort, sources: pa.Table) -> dict[str, Levels]:
    """Among people with any diagnosis: those with one from a source, and those without."""
    ids = cohort.history.subject_ids
    factors: dict[str, Levels] = {}
    has = [
        np.isin(ids, people.values.to_numpy()) for people in sources["people"][: 4 * MOST_SOURCES]
    ]
    for source, own in zip(sources["source"].to_pylist(), has, strict=False):
        levels = {"has it": np.flatnonzero(own), "lacks it": np.flatnonzero(~own & np.any(has, 0))}
        if min(map(len, levels.values())) >= FEWEST_IN_LEVEL and len(factors) < MOST_SOURCES:
            factors[f"source {source}"] = {
                name: judge.evaluate(cohort.take(at_most(people, PEOPLE_BY_SOURCE)))
                for name, people in levels.items()
            }
    return factors


def compare(
    factors: Mapping[str, Levels], whole: Evaluation, tokens: list[str]
) -> tuple[Row, list[Row]]:
    """Each factor's levels and the diseases in which they differ; and a row for each disease in each."""
    summary, rows = {}, []
    for factor, levels in factors.items():
        chances = {}
        for i in np.flatnonzero(whole.judged).tolist():
            judged = {name: level for name, level in levels.items() if level.judged[i]}
            if is_small(whole.cases[i] - sum(level.cases[i] for level in judged.values())):
                continue  # these rows would bound the few cases outside them
            if len(judged) > 1:
                found = [(level.discrimination[i].auc, level.cases[i]) for level in judged.values()]
                chances[tokens[i]] = float(f"{chance_if_equal(found):.3g}")
            rows += [
                {
                    "factor": factor,
                    "level": name,
                    "token": tokens[i],
                    "cases": rounded(level.cases[i]),
                }
                | flat(aucs(level.discrimination[i]))
                | {"p_levels_equal": chances.get(tokens[i])}
                for name, level in judged.items()
            ]
        summary[factor] = {
            "levels": _overviews(levels, whole),
            "diseases_tested": len(chances),
            "diseases_that_differ": [
                t for t, p in chances.items() if p * len(chances) < SIGNIFICANCE
            ],
        }
    return summary, rows


def chance_if_equal(found: list[tuple[Estimate, int]]) -> float:
    """The chi-squared test of AUCs, each with its cases.

    With few cases a level's own variance is too noisy to divide by. So the variance for each case is
    pooled over the levels, and its own noise allowed for by the F distribution.
    """
    freedom, levels = sum(cases - 1 for _, cases in found), len(found)
    each_case = sum(auc.variance * cases * (cases - 1) for auc, cases in found) / freedom
    spread = chi_squared([Estimate.normal(auc.value, each_case / cases) for auc, cases in found])
    return float(fdtrc(levels - 1, freedom, spread / (levels - 1)))


def _overviews(levels: Levels, whole: Evaluation) -> list[Row]:
    """Mean AUCs are over the diseases that the levels share, so that they can be compared."""
    judged = [level.judged & whole.diseases for level in levels.values()]
    shared = np.all([own for own in judged if own.any()] or [whole.diseases], 0)
    rows = [
        {"level": name, **overview(level, whole.diseases, whole)}
        | (
            aucs(level.mean(shared)) | {"diseases": int((level.judged & shared).sum())}
            if shared.any()
            else {}
        )
        for name, level in levels.items()
    ]
    # One level that is nearly the whole would give away the others' few cases.
    is_alone = len(rows) > 1 and sum(bool(row["cases"]) for row in rows) == 1
    return [row | WITHHELD for row in rows] if is_alone else rows
