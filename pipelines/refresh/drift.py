"""The gate between one delivery and the next."""

from datetime import date

from etl.drift import Stock, measure_drift, take_stock
from etl.engines import Engine
from etl.events import open_events
from etl.summary import Row
from etl.tokens import open_tokens
from expectations.court import judge
from expectations.suites import SUITES
from expectations.verdict import Verdict
from pipelines.build import Build
from pipelines.errors import GateFailed, InputError
from pipelines.refresh.ledger import Ledger
from pipelines.stage import key
from pipelines.workspace import write_text

LIMITS = sorted({rule.tolerance or "" for rule in SUITES["drift"]})


def last_good(ledger: Ledger) -> Row | None:
    """The delivery that a refresh took last, else the one behind the current model."""
    if taken := ledger.entries("taken"):
        return taken[-1].details
    return _behind(ledger, ledger.current)


def _behind(ledger: Ledger, model: int | None) -> Row | None:
    origin = ledger.origin(model) if model and not ledger.damage(model) else {}
    events = origin.get("data_versions", {}).get("events")
    if events and (ledger.folder.parent / "events" / events).exists():
        return {
            "extract_fingerprint": origin["extract_fingerprint"],
            "data_versions": {"events": events},
        }
    return None


def drift_verdict(build: Build, ledger: Ledger, judged_only: bool = False) -> Verdict | None:
    """None where there is no other extract to compare with.

    The old events are tokenised by today's settings, so a change of those is no drift.
    """
    good = last_good(ledger) or _behind(ledger, max(ledger.models, default=None))
    if not good or good["extract_fingerprint"] == build.fingerprint:
        return None
    file = build["tokens"].folder / f"verdict-drift-{key(good, build.site.gates)}.json"
    if not file.exists():
        if judged_only:
            return None
        build.demand("tokens")
        if not (old := Build(build.workspace, build.site, good))["events"].is_built:
            if all(getattr(build.site.gates, limit) == 1 for limit in LIMITS):
                return None
            raise InputError(
                f"The last good extract's events are missing from {old['events'].folder}, so drift"
                f" cannot be judged. Restore them, or set {', '.join(LIMITS)} to 1 for one refresh."
            )
        if not old["tokens"].is_built:
            old.make("tokens")
        with build.workspace.engine(build.site.on("duckdb")) as (engine, _):
            before = _stock(engine, old, None)
            summary = measure_drift(engine, before, _stock(engine, build, before))
        write_text(file, judge("drift", summary.measures, build.site.gates).model_dump_json())
    return Verdict.model_validate_json(file.read_bytes())


def demand_no_drift(build: Build, ledger: Ledger, judged_only: bool = False) -> None:
    verdict = drift_verdict(build, ledger, judged_only)
    if verdict and not verdict.passed:
        raise GateFailed(f"{build.site.name}: {verdict.message()}")


def demand_sound_delivery(build: Build) -> Build:
    """At a site that is refreshed, no model is given a delivery that a refresh would stop."""
    if (ledger := Ledger(build.workspace, build.site.name)).entries("taken"):
        demand_no_drift(build, ledger)
    return build


def _stock(engine: Engine, build: Build, old: Stock | None) -> Stock:
    open_events(engine, build["events"].data)
    open_tokens(engine, build["tokens"].data)
    # Not the site file's data_end: the old extract did not reach it.
    end = build["tokens"].summary.facts["data_end"] or str(build.data_end)
    return take_stock(engine, "new" if old else "old", date.fromisoformat(end), old)
