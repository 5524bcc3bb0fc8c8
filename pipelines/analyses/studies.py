"""The studies by name, and their page."""

from pathlib import Path

from model.presets import Choice
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.lineage import lineage
from pipelines.outputs import STUDY, check_folder

STUDIES = ("scaling", "ablations", "occurrences", "futures", "synthetic", "names")


def check_study(what: str, choice: Choice, out: Path) -> None:
    if what not in STUDIES:
        raise InputError(f"There is no study {what!r}. Choose from {', '.join(STUDIES)}.")
    if what == "ablations" and choice.preset != "default":
        raise InputError("The ablations are of the default network, so they take no preset.")
    check_folder(out, STUDY)


def write_study(build: Build, what: str, choice: Choice, minutes: float | None, out: Path) -> None:
    from pipelines.analyses import sampled_lives, study, withheld
    from pipelines.reports.page import write_page

    check_study(what, choice, out)
    build.demand("outcomes")
    runs = {
        "scaling": study.scaling,
        "ablations": study.ablations,
        "occurrences": study.occurrences,
        "futures": sampled_lives.futures,
        "synthetic": sampled_lives.synthetic,
        "names": withheld.names,
    }
    sections = runs[what](study.Study(build, choice, minutes))
    tables = {section.title.lower().replace(" ", "-"): list(section.rows) for section in sections}
    made_from = lineage(build) | {"preset": choice.preset, "seed": choice.seed, "minutes": minutes}
    write_page(out, STUDY, f"Study of {what} at {build.site.name}", sections, tables, made_from)
