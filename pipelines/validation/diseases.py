"""The table with a row for each disease."""

import numpy as np

from etl import icd
from etl.summary import Row
from model.evaluation.curves import Curves
from model.evaluation.next_event import NextEventAuc
from model.evaluation.result import Evaluation
from model.vocabulary import DEATH, Vocabulary
from pipelines.disclosure import is_small, rounded, shown
from pipelines.reports.tables import flat, interval_columns
from pipelines.reports.wording import calibration_verdict
from pipelines.validation.figures import aucs, plain
from pipelines.validation.stored import NEED_HOME

COLUMNS = (
    *("token", "title", "status", "at_risk", "cases", "predicted", "observed"),
    *interval_columns("auc", "baseline_auc", "lead", "predicted_over_observed"),
    *("calibration", "chapter", "pooled_auc", "average_precision", "brier", "baseline_brier"),
    *interval_columns("slope"),
    *("incidence_ratio", "prevalence", "next_event_auc"),
    *NEED_HOME,
)


def disease_rows(
    vocabulary: Vocabulary,
    evaluation: Evaluation,
    curves: Curves,
    paper: NextEventAuc,
    deaths_complete: bool,
) -> list[Row]:
    errors, rows = evaluation.total("squared_errors", 2), []
    had, by_age_sex = evaluation.total("had"), evaluation.total("rival_predicted")
    for i in np.flatnonzero(vocabulary.learnt).tolist():
        outcome, calibration = vocabulary.outcomes[i], evaluation.calibration[i]
        cases, at_risk, recorded = (
            int(evaluation.cases[i]),
            evaluation.at_risk[i],
            evaluation.wanted[i],
        )
        row: Row = dict.fromkeys(COLUMNS) | {
            "token": outcome.token,
            "title": outcome.title,
            "chapter": icd.chapter(outcome.token),
            "status": "too few cases" if recorded else "not recorded",
            "at_risk": rounded(at_risk) or None,  # 0 would say that everyone has had it
            "cases": shown(cases),
        }
        if recorded and not is_small(at_risk):
            row["predicted"] = round(calibration.predicted, 1)
            row["observed"] = None if is_small(cases) else round(calibration.observed, 1)
        if paper.cases[i] >= evaluation.min_cases:
            row["next_event_auc"] = round(paper.auc[i], 4)
        if discrimination := evaluation.discrimination.get(i):
            curve, briers = curves.of(i), errors[:, i] / at_risk
            row |= flat(aucs(discrimination)) | {
                "status": "judged",
                "pooled_auc": round(curve.auc, 4),
                "average_precision": _digits(curve.average_precision),
                "prevalence": _digits((rounded(had[i]) or 0) / (rounded(evaluation.people) or 1))
                or None,
            }
            if (outcome.token != DEATH or deaths_complete) and (ratio := plain(calibration.ratio)):
                row |= flat({"predicted_over_observed": ratio, "slope": plain(curve.slope)}) | {
                    "calibration": calibration_verdict(ratio),
                    "brier": _digits(briers[0]),
                    "baseline_brier": _digits(briers[1]),
                    "incidence_ratio": _digits(calibration.observed / by_age_sex[i]),
                }
        rows.append(row)
    return rows


def _digits(value: float) -> float:
    return float(f"{value:.4g}")
