"""Each gate as a blocking check on the asset of its name."""

import dagster as dg

from expectations.verdict import Verdict
from pipelines.build import GATES
from pipelines.refresh.drift import drift_verdict
from pipelines.refresh.round import Round
from pipelines.reports.data import write_data_report
from pipelines.resources import SITES, Castalia
from pipelines.training import judge_bundle


def as_result(verdict: Verdict) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        passed=verdict.passed,
        description=None if verdict.passed else verdict.message(),
        metadata={verdict.rule(finding).title: finding.passed for finding in verdict.findings},
    )


def _check(gate: str) -> dg.AssetChecksDefinition:
    @dg.asset_check(asset=gate, name="gate", blocking=True, partitions_def=SITES)
    def check(context: dg.AssetCheckExecutionContext, castalia: Castalia) -> dg.AssetCheckResult:
        build = castalia.build(context.partition_key)
        if not (verdict := build.verdict(gate)).passed:
            write_data_report(build, gate)  # it is needed most when the run goes no further
        return as_result(verdict)

    return check


@dg.asset_check(asset="bundle", name="gate", blocking=True, partitions_def=SITES)
def bundle_gate(context: dg.AssetCheckExecutionContext, castalia: Castalia) -> dg.AssetCheckResult:
    build = castalia.build(context.partition_key)
    return as_result(judge_bundle(castalia.frozen(build), build))


@dg.asset_check(asset="drift", name="gate", blocking=True, partitions_def=SITES)
def drift_gate(context: dg.AssetCheckExecutionContext, castalia: Castalia) -> dg.AssetCheckResult:
    current = Round(castalia.build(context.partition_key))
    verdict = drift_verdict(current.build, current.ledger)
    return as_result(verdict) if verdict else dg.AssetCheckResult(passed=True)


@dg.asset_check(asset="promotion", name="gate", blocking=True, partitions_def=SITES)
def promotion_gate(
    context: dg.AssetCheckExecutionContext, castalia: Castalia
) -> dg.AssetCheckResult:
    decision = Round(castalia.build(context.partition_key)).decision
    return dg.AssetCheckResult(
        passed=decision is not None and decision.action != "refused",
        description=str(decision or "Materialise the promotion first."),
    )


CHECKS = [*map(_check, GATES), bundle_gate, drift_gate, promotion_gate]
