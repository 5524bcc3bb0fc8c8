"""One round of re-training. Each step skips what is done, so a killed round just runs again."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from etl.summary import Row
from model.bundle import Bundle
from model.presets import Choice
from pipelines import training
from pipelines.build import GATES, Build, by_rules_of
from pipelines.errors import CastaliaError, GateFailed, InputError, as_input_errors
from pipelines.refresh.arrival import await_delivery
from pipelines.refresh.drift import demand_no_drift, last_good
from pipelines.refresh.erasure import finish_erasure, lost_training_people
from pipelines.refresh.ledger import DECISIONS, Entry, Ledger
from pipelines.refresh.promotion import propose
from pipelines.refresh.pruning import prune
from pipelines.site import load_site
from pipelines.stage import key
from pipelines.workspace import read_json, write_json

FINISHED = "last-refresh.json"


class Round:
    def __init__(self, build: Build) -> None:
        self.build, self.plan = build, build.site.refresh
        self.ledger = Ledger(build.workspace, build.site.name)
        recipe = self.plan.model_dump(include={"preset", "steps", "seed", "start"})
        self.work = key(build.keys, recipe, build.site.text if build.site.text.names else None)

    @property
    def is_finished(self) -> bool:
        file = self.build.folder / FINISHED
        return file.exists() and read_json(file)["work"] == self.work

    def demand_judged_gates(self) -> None:
        """Raises for a gate that is known to stop this delivery, and judges none anew."""
        self.build.demand_judged(GATES)
        demand_no_drift(self.build, self.ledger, judged_only=True)

    def take(self) -> None:
        """The delivery becomes the one that the next is held against."""
        from pipelines.reports.data import write_data_report
        from pipelines.reports.render import setting

        build = self.build
        with self._turn():
            for gate in ("vocabulary", "outcomes"):
                build.demand(gate)
            demand_no_drift(build, self.ledger)
            if not build.is_current:
                write_data_report(build, "splits")
                build.make_current()
            if [entry.details for entry in self.ledger.entries("taken")[-1:]] != [build.delivery]:
                reason = f"Extract {build.fingerprint}, with data up to {build.data_end}."
                if changed := build.site.gates.changed():
                    reason += f" Changed tolerances: {setting(changed)}."
                self.ledger.note("taken", reason, **build.delivery)

    def train(self, minutes: float | None) -> int:
        """Returns the candidate's number."""
        with self._turn():
            if not self._candidate():
                self.take()
                plan = self.plan
                choice, limit = Choice(plan.preset, plan.seed), minutes or plan.minutes
                with training.trained(self.build, choice, limit, plan.steps, self._parent()) as run:
                    self.ledger.add(run.bundle, f"Trained by a refresh: {run}.", work=self.work)
                    run.resume_file.unlink(missing_ok=True)
            return self._demand_candidate()

    def decide(self) -> Entry:
        with self._turn():
            if not (decision := self.decision):
                decision = propose(
                    self.build, self.ledger, self._demand_candidate(), work=self.work
                )
            self.ledger.point_link()
            if decision.action == "refused":
                self._finish()
            return decision

    @property
    def decision(self) -> Entry | None:
        by_rounds = [entry for entry in self.ledger.entries(*DECISIONS) if "work" in entry.details]
        return next((entry for entry in by_rounds[-1:] if entry.details["work"] == self.work), None)

    def validate_elsewhere(self) -> dict[str, str]:
        """The current model's verdict at each other site. One that fails holds up no other."""
        with self._turn():
            if not (self.decision and (model := self.ledger.current)):
                raise InputError("Materialise the promotion first.")
            verdicts, failures = {}, []
            for name in sorted(self.build.workspace.registered().keys() - {self.build.site.name}):
                try:
                    with as_input_errors():
                        verdicts[name] = self._validate(model, name)
                except CastaliaError as error:
                    failures.append(error)
            self._finish()
        if failures:
            kind = GateFailed if isinstance(failures[0], GateFailed) else InputError
            causes = "".join(f"\n{failure}" for failure in failures)
            raise kind(f"Model {model} is current, but not validated everywhere.{causes}")
        return verdicts

    def _validate(self, model: int, name: str) -> str:
        workspace, out = self.build.workspace, self.ledger.reports(model) / name
        if not (out / "summary.json").exists():
            if not (file := workspace.site_file(name)).exists():
                return f"Its site file {file} is gone."
            site = by_rules_of(self.ledger.origin(model), load_site(file))
            if site.name != name:
                return f"Its site file {file} names another site now."
            # A site that is refreshed too is read as its last good delivery had it.
            stored = last_good(Ledger(workspace, name))
            if not stored:
                await_delivery(site)
            from pipelines.validation.folder import write_validation

            build, bundle = Build(workspace, site, stored), self.ledger.load(model)
            summary = write_validation(build.make_all(), bundle, out, None, None)
            self.ledger.note("validated", f"{name}: {summary['verdict']}", model)
        return read_json(out / "summary.json")["verdict"]

    def _finish(self) -> None:
        write_json(self.build.folder / FINISHED, {"work": self.work})
        if self.plan.keep:
            prune(self.build.workspace, self.build.site.name, self.plan.keep)

    def _candidate(self) -> int | None:
        models = self.ledger.models.items()
        return next((n for n, entry in models if entry.details.get("work") == self.work), None)

    def _demand_candidate(self) -> int:
        if not (model := self._candidate()):
            raise InputError("Materialise the candidate first.")
        return model

    def _parent(self) -> Bundle | None:
        """The current model, unless it knows what the candidate must not."""
        current = self.ledger.current
        if self.plan.start == "scratch" or not current or self.ledger.damage(current):
            return None
        origin: Row = self.ledger.origin(current)
        site, training_end = self.build.site, self.build["splits"].summary.facts["training_end"]
        is_fit = (
            (origin["population"], "recalibrations" in origin) == (site.population_name, False)
            and origin["cohort"]["salt"] == site.cohort.salt
            and origin["training_end"] <= training_end
            and current not in lost_training_people(self.ledger)
        )
        return self.ledger.load(current) if is_fit else None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        finish_erasure(self.build.workspace)
        with FileLock(self.build.folder / "refresh.lock", is_singleton=True):
            yield
