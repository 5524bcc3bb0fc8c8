"""The demo's simulated health systems, each with its extract and site file."""

from pathlib import Path

from etl.simulator import EAST, NORTH, SOUTH, WRITERS, simulate
from pipelines import progress
from pipelines.outputs import new_folder

SYSTEMS = {"north": (NORTH, "omop"), "south": (SOUTH, "i2b2"), "east": (EAST, "danish")}
SITE_FILE = """\
# A simulated health system: none of these people exists.
name = "simulated-{name}"
source = "{source}"
path = "{name}"
"""


def simulate_sites(folder: Path, people: int, seed: int) -> list[Path]:
    """Returns the site files: the one to train on, then those to validate on."""
    with progress.step("simulating"), new_folder(folder, "set of simulated sites") as draft:
        for number, (name, (system, source)) in enumerate(SYSTEMS.items()):
            WRITERS[source](simulate(system, people, len(SYSTEMS) * seed + number), draft / name)
            (draft / f"{name}.toml").write_text(SITE_FILE.format(name=name, source=source))
    return [folder / f"{name}.toml" for name in SYSTEMS]
