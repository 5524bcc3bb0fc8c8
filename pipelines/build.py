"""A site's stages as its extract and settings stand now, and the gates between them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from etl.engines import Engine
from etl.events import all_tables, build_events, open_events
from etl.extract import Extract, Reader
from etl.extract.containers import NoTables
from etl.extract.parts import file_mark
from etl.settings import Reading, TokenRules, named_files
from etl.splits import build_splits, open_splits
from etl.summary import Row, Summary
from etl.tokens import build_tokens, open_tokens
from expectations.court import judge
from expectations.verdict import Verdict
from model.bundle import describe
from pipelines import progress
from pipelines.erased import check_none_return, erased_at
from pipelines.errors import GateFailed, InputError
from pipelines.site import Site, load_site, with_engine
from pipelines.stage import Stage, key
from pipelines.workspace import Workspace, read_json, write_json, write_text

if TYPE_CHECKING:
    from etl.engines.duck.engine import DuckDB

STAGES = ("events", "tokens", "splits")
# Each gate, and the stage whose measures it judges. The last two guard only training, and scoring.
GATES = {**{stage: stage for stage in STAGES}, "vocabulary": "splits", "outcomes": "splits"}
CURRENT, REPORT, FAILED_REPORT = "current.json", "data-report.html", "data-report-failed.html"
OPENERS = {"events": open_events, "tokens": open_tokens, "splits": open_splits}


class Build:
    def __init__(self, workspace: Workspace, site: Site, stored: Row | None = None) -> None:
        """With `stored`, the `data_versions` that it names take the extract's place."""
        self.workspace, self.site, self.is_stored = workspace, site, bool(stored)
        self.folder, self.erased = workspace.folder("sites", site.name), erased_at(workspace, site)
        self.keys: dict[str, str] = dict(stored["data_versions"]) if stored else {}
        self.extract = Extract(NoTables(), None) if stored else workspace.extract(site)
        self.fingerprint = (
            stored["extract_fingerprint"] if stored else self.extract.fingerprint(all_tables(site))
        )
        for stage in STAGES[len(self.keys) :]:
            self.keys[stage] = key(*self._inputs(stage))

    @classmethod
    def open(
        cls, workspace: Workspace, file: Path, bundle: Path | None = None, engine: str | None = None
    ) -> Build:
        """With a bundle, the site is tokenised by its rules."""
        site = with_engine(load_site(file), engine)
        return cls(workspace, by_rules_of(describe(bundle)["origin"], site) if bundle else site)

    @property
    def delivery(self) -> Row:
        """What stands for this extract once its events are stored."""
        events = {"events": self.keys["events"]}
        return {"extract_fingerprint": self.fingerprint, "data_versions": events}

    def input_files(self) -> Iterator[Path]:
        yield from named_files(self.site)
        for table in all_tables(self.site):
            yield from (file for part in self.extract.find(table) for file in part.files())

    def __getitem__(self, stage: str) -> Stage:
        return Stage(self.workspace.folder("sites", self.site.name, stage) / self.keys[stage])

    @property
    def data_end(self) -> date:
        return self.site.cohort.data_end or date.fromisoformat(
            self["tokens"].summary.facts["data_end"]
        )

    def day_or_end(self, day: str | None) -> date:
        self.demand("tokens")
        return date.fromisoformat(day) if day else self.data_end

    def make(self, name: str) -> Stage:
        """Build a stage unless it is there. The gates before it must have passed."""
        stage, before = self[name], STAGES[: STAGES.index(name)][-1:]
        for gate in before:
            self.demand(gate)
        if not stage.is_built:
            with (
                progress.step(f"{self.site.name}: {name}"),
                self.workspace.engine(self.site) as (engine, new),
            ):
                if not stage.is_built:  # by another process, while this one waited for the lock
                    for earlier in before:
                        OPENERS[earlier](engine, self[earlier].data)
                    (draft := Stage(new)).data.mkdir()
                    summary = asdict(self._run(name, engine, draft.data))
                    stage.commit(draft, {"built_at": time.time(), "summary": summary})
        self.extract.close()  # a snapshot that stays open holds a database back
        return stage

    def make_all(self) -> Self:
        for stage in STAGES:
            self.make(stage)
        return self

    def is_judged(self, last: str) -> bool:
        """Whether all is built and judged up to a gate."""
        gates = gates_up_to(last)
        return all(self[GATES[g]].is_built and self._verdict_file(g).exists() for g in gates)

    def make_current(self) -> None:
        write_json(self.folder / CURRENT, self._as_current())

    @property
    def is_current(self) -> bool:
        """Whether a `build` passed its gates and wrote its report for all as it is now."""
        return (
            self.is_judged("splits")
            and all((self.folder / name).exists() for name in (CURRENT, REPORT))
            and read_json(self.folder / CURRENT) == self._as_current()
        )

    def verdict(self, gate: str) -> Verdict:
        """It is kept beside the data it is about, under the tolerances that it used."""
        stage = self[GATES[gate]]
        if not stage.is_built:
            raise InputError(
                f"The {GATES[gate]} of {self.site.name} are not built for the extract and settings"
                " as they are now. Run `castalia build`, or materialise the earlier assets too."
            )
        if not (file := self._verdict_file(gate)).exists():
            write_text(file, judge(gate, stage.summary.measures, self.site.gates).model_dump_json())
        return Verdict.model_validate_json(file.read_bytes())

    def verdicts(self, last: str) -> Iterator[Verdict]:
        """Of each gate up to `last`, or up to the first that fails."""
        for gate in gates_up_to(last):
            yield (verdict := self.verdict(gate))
            if not verdict.passed:
                return

    def demand(self, last: str) -> None:
        """Whatever reads a stage calls this first: Dagster's checks do not block across runs."""
        *_, verdict = self.verdicts(last)
        if not verdict.passed:
            error = InputError if verdict.bad_input else GateFailed
            raise error(f"{self.site.name}: {verdict.message()}")

    def demand_judged(self, gates: Iterable[str]) -> None:
        for gate in filter(self.is_judged, gates):
            self.demand(gate)

    @contextmanager
    def reading(self, last: str) -> Iterator[DuckDB]:
        """DuckDB with the tokens open, and the splits too if `last` is a gate after them."""
        self.demand(last)
        with self.workspace.engine(self.site.on("duckdb")) as (engine, _):
            for name in {"tokens", GATES[last]}:
                OPENERS[name](engine, self[name].data)
            yield cast("DuckDB", engine)

    def _inputs(self, stage: str) -> list[object]:
        site, codes, cohort = self.site, self.site.codes, self.site.cohort
        if stage == "splits":
            return [self.keys["tokens"], cohort]
        if stage == "tokens":
            following = cohort.model_dump(include={"follow_up", "contact_span"})
            return [
                self.keys["events"],
                codes,
                _marks(codes),
                site.lifestyle,
                site.measurements,
                site.tokens,
                following,
            ]
        reading = site.model_dump(include={"name", *Reading.model_fields})
        dating = codes.model_dump(include={"dating", "billing_types", "exclude_statuses"})
        lists = (cohort.include, cohort.exclude, cohort.merged)
        has_notes = any(table.text for table in site.vectors.values())
        named = (lists, site.vectors, site.text.model if has_notes else None)
        files = _marks((site.options, named))
        return [self.fingerprint, reading, dating, cohort.salt, named, files, self.erased.hashes]

    def _as_current(self) -> dict[str, str]:
        folders = {stage: f"{stage}/{self.keys[stage]}/data" for stage in STAGES}
        return folders | {"gates": key(self.site.gates)}

    def _verdict_file(self, gate: str) -> Path:
        return self[GATES[gate]].folder / f"verdict-{gate}-{key(self.site.gates)}.json"

    def _run(self, name: str, engine: Engine, folder: Path) -> Summary:
        site, reader = self.site, Reader(engine, self.site, self.extract)
        if name == "splits":
            credible = self["tokens"].summary.facts["latest_credible_end"]
            return build_splits(
                engine,
                site.cohort,
                self.data_end,
                credible and date.fromisoformat(credible),
                folder,
            )
        if name == "tokens":
            return build_tokens(reader, folder)
        if self.is_stored:
            raise InputError(f"The events {self.keys[name]} of {site.name} are no longer stored.")
        summary = build_events(reader, self.erased, folder)
        check_none_return(self.workspace, site, self.erased, summary.facts["place_sums"])
        # PostgreSQL is read in one snapshot; files and catalogs have no such thing.
        may_change = isinstance(site.path, Path) or site.needs_spark
        if (
            may_change
            and self.workspace.extract(site).fingerprint(all_tables(site)) != self.fingerprint
        ):
            raise InputError(
                f"{site.path} changed while it was read. Run again once it has settled."
            )
        return summary


def gates_up_to(last: str) -> list[str]:
    return [*dict.fromkeys([*STAGES[: STAGES.index(GATES[last]) + 1], last])]


def by_rules_of(origin: Row, site: Site) -> Site:
    """The site as a bundle reads it."""
    return site.model_copy(update={"tokens": TokenRules(**origin["token_rules"])})


def _marks(settings: object) -> list[object]:
    return [file_mark(file) for file in named_files(settings)]
