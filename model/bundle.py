"""A frozen model: a folder of safetensors and JSON that holds nothing about any one person."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from model.errors import ModelError
from model.lives import NEVER, YEAR, Lives
from model.names import Names
from model.presets import network_class
from model.shape import Shape
from model.vocabulary import Outcome, Vocabulary

if TYPE_CHECKING:
    from model.network import Network

FORMAT = 3
DESCRIPTION, VOCABULARY, WEIGHTS = "bundle.json", "vocabulary.json", "weights.safetensors"
NAMES, CARD, CHECKSUMS = "names.safetensors", "model-card.md", "checksums.json"
LONGEST_HORIZON = 3653
FEWEST_PEOPLE = 5


@dataclass(frozen=True)
class Reach:
    """What training covered, and so what a bundle may be asked."""

    youngest: int  # years
    oldest: int  # ages below this many years
    horizon: int  # days

    @classmethod
    def of(cls, lives: Lives) -> Reach:
        """Each limit is one that several people reach, so it gives away nobody's age."""
        start, end = lives.exposure.values.T
        firsts = lives.exposure.starts[lives.exposure.counts > 0]
        starts, ends = np.minimum.reduceat(start, firsts), np.maximum.reduceat(end, firsts)
        longest = np.maximum.reduceat(end - start, firsts)
        rank = min(FEWEST_PEOPLE, len(firsts))
        return cls(
            youngest=math.floor(np.sort(starts)[rank - 1] / YEAR),
            oldest=math.floor(np.sort(ends)[-rank] / YEAR) + 1,
            horizon=min(LONGEST_HORIZON, int(np.sort(longest)[-rank])),
        )

    def check_horizon(self, days: int, advice: str) -> None:
        if not 0 < days <= self.horizon:
            raise ModelError(
                f"This asks for {days:,} days ahead, but the bundle was trained on horizons of"
                f" 1 to {self.horizon:,} days ({self.horizon / YEAR:.1f} years). {advice * (days > 0)}"
            )

    def covers(self, days: np.ndarray) -> np.ndarray:
        return (days >= math.floor(self.youngest * YEAR)) & (days < self.oldest * YEAR)

    def check_age(self, years: float, what: str = "age") -> None:
        if not self.youngest <= years < self.oldest:
            raise ModelError(
                f"The {what} {years:g} is outside the ages that the bundle was trained on:"
                f" {self.youngest} to {self.oldest - 1}."
            )


@dataclass(frozen=True)
class Bundle:
    network: Network
    vocabulary: Vocabulary
    reach: Reach
    origin: dict[str, Any]  # the population, data, token rules and training behind it
    names: Names | None = None

    @property
    def is_imported(self) -> bool:
        """Then it has no age-sex baseline, and no record of the people behind it."""
        return "imported" in self.origin

    def save(self, folder: Path, card: str) -> None:
        from safetensors.torch import save

        description = {
            "format": FORMAT,
            "network": self.network.kind,
            "shape": asdict(self.network.shape),
            "reach": asdict(self.reach),
            "has_names": bool(self.names),
            "origin": self.origin,
        }
        files = {
            DESCRIPTION: json.dumps(description, indent=2).encode(),
            VOCABULARY: json.dumps(asdict(self.vocabulary), indent=2).encode(),
            WEIGHTS: save(self.network.state_dict()),
            CARD: card.encode(),
        }
        if self.names:
            files[NAMES] = self.names.to_bytes()
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        files[CHECKSUMS] = json.dumps(checksums, indent=2).encode()
        for name, content in files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        from safetensors.torch import load_file

        from model.device import best_device

        folder = folder.resolve()  # a link may be pointed elsewhere while this reads
        description = describe(folder)
        stored = json.loads((folder / VOCABULARY).read_bytes())
        outcomes = [Outcome(**outcome) for outcome in stored.pop("outcomes")]
        vocabulary = Vocabulary(outcomes, **stored)
        weights = load_file(folder / WEIGHTS)
        network = network_class(description["network"])(
            vocabulary, Shape(**description["shape"]), len(weights["transformer.embedding.weight"])
        )
        if description["format"] == 1:  # the weights that it lacks start with no effect
            weights = network.state_dict() | weights
        network.load_state_dict(weights)
        reach = Reach(**description["reach"])
        origin = description["origin"] | {"weights_sha256": description["checksum"]}
        names = Names.load(folder / NAMES) if description.get("has_names") else None
        return cls(network.to(best_device()).eval(), vocabulary, reach, origin, names)


def describe(folder: Path) -> dict[str, Any]:
    """The description of a bundle that is whole, with its `checksum`. This needs no torch."""
    if not (folder / DESCRIPTION).is_file():
        inner = next(folder.glob(f"*/{DESCRIPTION}"), None)
        hint = f" Did you mean {inner.parent}?" if inner else " Unpack it first." * folder.is_file()
        raise ModelError(f"{folder} is not a bundle: it has no {DESCRIPTION}.{hint}")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] not in range(1, FORMAT + 1):
            raise ModelError(
                f"{folder} is a bundle of format {description['format']}, and this version of"
                f" Castalia reads formats up to {FORMAT}. Upgrade Castalia."
            )
        checksums = json.loads((folder / CHECKSUMS).read_bytes())
        for name in (DESCRIPTION, VOCABULARY, WEIGHTS, *[NAMES] * description.get("has_names", 0)):
            if hashlib.sha256((folder / name).read_bytes()).hexdigest() != checksums[name]:
                raise ModelError(f"The bundle {folder} is damaged: {name} fails its checksum.")
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"The bundle {folder} is damaged: {error}") from None
    if description["format"] == 1:
        description |= {"network": "hazards", "shape": description["shape"] | {"window": NEVER}}
    return description | {"checksum": checksums[WEIGHTS]}
