"""The demo's simulated health systems, each with its extract and site file."""

from pathlib import Path

from etl.simulator.lives import NORTH, SOUTH, simulate
from etl.simulator.omop import write_omop
from pipelines import progress
from pipelines.outputs import new_folder

SITE_FILE = """\
# A simulated health system: none of these people exists.
name = "simulated-{name}"
source = "omop"
path = "{name}"
"""


def simulate_sites(folder: Path, people: int, seed: int) -> list[Path]:
    """Returns the site files: the one to train on, then those to validate on."""
    systems = {"north": NORTH, "south": SOUTH}
    with progress.step("simulating"), new_folder(folder, "set of simulated sites") as draft:
        for number, (name, system) in enumerate(systems.items()):
            records = simulate(system, people, len(systems) * seed + number)
            write_omop(records, draft / name, american=system is SOUTH)
            (draft / f"{name}.toml").write_text(SITE_FILE.format(name=name))
    return [folder / f"{name}.toml" for name in systems]
