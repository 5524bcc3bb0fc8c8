"""A validation's result in words."""

from typing import Any

from pipelines.reports.render import count, interval

ACCEPTED_RATIO = 1.25


def calibration_verdict(ratio: dict[str, float]) -> str:
    """A fault is named only where it is both large and beyond chance."""
    if ratio["value"] > ACCEPTED_RATIO and ratio["low"] > 1:
        return "too high"
    if ratio["value"] < 1 / ACCEPTED_RATIO and ratio["high"] < 1:
        return "too low"
    return "close" if 1 / ACCEPTED_RATIO <= ratio["value"] <= ACCEPTED_RATIO else "uncertain"


def headline(summary: dict[str, Any]) -> str:
    lead, ratio = summary["mean_lead"], summary["predicted_over_observed"]
    if not lead:
        return "There are too few cases to judge the model here."
    ranking = "is not clearly better than age and sex at ranking people"
    if lead["low"] > 0 or lead["high"] < 0:
        ranking = f"ranks people {'better' if lead['low'] > 0 else 'worse'} than age and sex do"
    level = calibration_verdict(ratio) if ratio else "uncertain"
    level = "close to what was observed" if level == "close" else level
    return f"The model {ranking}, and its risks are {level} overall."


def findings(summary: dict[str, Any]) -> list[str]:
    diseases, least = summary["diseases"], summary["cohort"]["min_cases"]
    lines = [
        f"{count(summary['people_scored'])} people were scored. Of the bundle's"
        f" {sum(diseases.values()):,} diseases, {diseases['judged']:,} had the {least} cases and the"
        f" controls needed, {diseases['too few cases']:,} had too few, and"
        f" {diseases['not recorded']:,} are never recorded here."
    ]
    if summary["mean_auc"]:
        lines.append(
            f"Mean AUC within age and sex is {interval(summary['mean_auc'])}, a lead of"
            f" {interval(summary['mean_lead'], '+.3f')} over age and sex alone."
        )
    if ratio := summary["predicted_over_observed"]:
        lines.append(f"Predicted diagnoses are {interval(ratio, '.2f')} times those observed.")
    lines.append(
        f"The bundle knows {summary['known_token_share']:.0%} of this site's disease tokens."
    )
    if summary["kind"] == "internal":
        lines.append(
            "This site has the name or the people of one that the bundle learnt from, so only its"
            " held-out tenth was scored."
        )
    if refitted := summary["recalibration"]:
        before, after = (row["predicted_over_observed"] for row in refitted["held_out"])
        effect = "too few held-out people have cases to test it"
        if before:
            change = f"from {before['value']:.2f} to {interval(after, '.2f')}"
            effect = f"on held-out people it takes predicted over observed {change}"
        lines.append(f"Apart from this result, a recalibrated bundle was written: {effect}.")
    return lines
