"""What a gate found, and how to say it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from expectations.suites import SUITES, Rule, Tolerances


class Measure(BaseModel):
    check: str
    where: str = ""
    count: int
    of: int = 1

    @property
    def share(self) -> float:
        return self.count / max(self.of, 1)


class Finding(BaseModel):
    check: str
    passed: bool
    faults: list[Measure]


class Verdict(BaseModel):
    gate: str
    tolerances: Tolerances
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    @property
    def bad_input(self) -> bool:
        return any(self.rule(f).bad_input for f in self.findings if not f.passed)

    def rule(self, finding: Finding) -> Rule:
        return next(rule for rule in SUITES[self.gate] if rule.check == finding.check)

    def explain(self, finding: Finding, hidden_below: int = 0) -> str:
        """What was found, how many, the likely cause, and the setting or fix."""
        rule = self.rule(finding)

        def show(count: int) -> str:
            return f"fewer than {hidden_below}" if 0 < count < hidden_below else f"{count:,}"

        faults = " ".join(_describe(rule, fault, show, hidden_below) for fault in finding.faults)
        limit = ""
        if rule.tolerance:
            share = getattr(self.tolerances, rule.tolerance)
            limit = f" The limit is {100 * share:g}% (`{rule.tolerance}` under [gates])."
        return f"{faults or 'This was not measured.'}{limit} {rule.advice}"

    def message(self) -> str:
        failed = [f"- {self.explain(finding)}" for finding in self.findings if not finding.passed]
        return "\n".join([f"The {self.gate} gate failed.", *failed])


def preview(gate: str, rows: Iterable[Mapping[str, Any]], tolerances: Tolerances) -> Verdict:
    """What a gate would say of the measures that a sample gives. It lets nothing through."""
    measures, findings = [Measure(**row) for row in rows], []
    for rule in SUITES[gate]:
        least, most = rule.limits(tolerances)
        own = (measure for measure in measures if measure.check == rule.check)
        faults = [m for m in own if m.share < least or (most is not None and m.share > most)]
        findings.append(Finding(check=rule.check, passed=not faults, faults=faults))
    return Verdict(gate=gate, tolerances=tolerances, findings=findings)


def _describe(rule: Rule, fault: Measure, show: Callable[[int], str], hidden_below: int) -> str:
    text = f"{show(fault.count)} {rule.counted}"
    if rule.tolerance and min(fault.count, fault.of - fault.count or fault.of) >= hidden_below:
        text = f"{fault.count:,} of {fault.of:,} ({fault.share:.1%}) {rule.counted}"
    return f"{text} ({fault.where})." if fault.where else f"{text}."
