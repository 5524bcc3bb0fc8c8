"""A build on headers and samples. It is the real pipeline, so it finds what that would."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import date

from etl.errors import ExtractError
from etl.events import build_events, open_events
from etl.extract import Reader
from etl.splits import measure_window, resolve_cutoff
from etl.summary import Summary
from etl.tokens import build_tokens
from expectations.verdict import preview
from pipelines.erased import erased_at
from pipelines.site import Site
from pipelines.workspace import Workspace

SAMPLE_ROWS = 50_000
# A sample of one table seldom holds the partners of a sample of another, or a rare kind of row.
NEEDS_ALL_ROWS = {"joins", "people", "records", "diagnoses"}


@dataclass
class Trial:
    site: Site
    reader: Reader
    summaries: dict[str, Summary] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return self.reader.coverage <= {"whole"}

    @property
    def data_end(self) -> date | None:
        """The top of a file that is sorted by date says nothing of its end."""
        if "head" in self.reader.coverage or "tokens" not in self.summaries:
            return self.site.cohort.data_end
        return self.site.cohort.data_end or self.summaries["tokens"].facts["data_end"]

    def problems(self) -> list[tuple[str, bool]]:
        """Each message, and whether it is about bad input rather than a gate."""
        found = [(problem, True) for problem in dict.fromkeys(self.reader.problems)]
        measures = {gate: summary.measures for gate, summary in self.summaries.items()}
        if (end := self.data_end) and (self.is_whole or self.site.cohort.data_end):
            measure_window(
                self.site.cohort, resolve_cutoff(self.site.cohort, end), end, window := Summary()
            )
            measures["splits"] = window.measures
        # With a table missing, what is said of people and codes would only be its echo.
        for gate, rows in measures.items():
            verdict = preview(gate, rows, self.site.gates)
            for finding in verdict.findings:
                is_echo = self.reader.problems and finding.check not in (
                    "unreadable",
                    "duplicate_people",
                )
                if not (
                    finding.passed
                    or is_echo
                    or (finding.check in NEEDS_ALL_ROWS and not self.is_whole)
                ):
                    found.append((verdict.explain(finding), verdict.rule(finding).bad_input))
        return found


@contextmanager
def trial_build(workspace: Workspace, site: Site) -> Iterator[Trial]:
    """While it is open, the trial's engine holds the sample's `events` and `diagnoses`."""
    site = site if site.needs_spark else site.on("duckdb")  # a sample is not worth starting Spark
    with workspace.engine(site) as (engine, folder), closing(workspace.extract(site)) as extract:
        trial = Trial(site, Reader(engine, site, extract, SAMPLE_ROWS))
        try:
            trial.summaries["events"] = build_events(
                trial.reader, erased_at(workspace, site), folder
            )
            open_events(engine, folder)
            trial.summaries["tokens"] = build_tokens(trial.reader, folder)
        except (ExtractError, OSError) as error:
            trial.reader.problems.append(str(error))
        yield trial
