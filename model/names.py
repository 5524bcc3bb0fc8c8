"""Diseases as the vectors of their names, so that one can be asked about that training never saw.

The head's output weights for a name are a linear function of its vector, fitted to the weights of
the trained diseases by ridge regression. Log rates are linear in those weights, so the name's log
rate is a blend of the trained diseases' log rates.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from model.vocabulary import Vocabulary

RIDGE = 1.0  # for vectors of length one


@dataclass(frozen=True)
class Names:
    model: str  # the text model that embedded them
    fingerprint: str  # of its weights
    tokens: list[str]
    vectors: np.ndarray

    def to_bytes(self) -> bytes:
        about = {"model": self.model, "fingerprint": self.fingerprint, "tokens": self.tokens}
        return save({"vectors": self.vectors}, {"about": json.dumps(about)})

    @classmethod
    def load(cls, file: Path) -> Names:
        with safe_open(file, "np") as stored:
            return cls(
                **json.loads(stored.metadata()["about"]), vectors=stored.get_tensor("vectors")
            )

    def of(self, tokens: list[str]) -> np.ndarray:
        places = {token: place for place, token in enumerate(self.tokens)}
        return self.vectors[[places[token] for token in tokens]].astype(float)

    def blends(self, vocabulary: Vocabulary, asked: np.ndarray) -> np.ndarray:
        """[asked vector, outcome]: the weight of each outcome's log rate. A row sums to one."""
        trained, known = self._trained(vocabulary)
        centre = known.mean(0)
        products = (known - centre) @ (known - centre).T + RIDGE * np.eye(len(known))
        weights = np.linalg.solve(products, (known - centre) @ (asked - centre).T).T
        blends = np.zeros((len(asked), len(vocabulary.outcomes)))
        blends[:, trained] = weights + 1 / len(known)
        return blends

    def nearest(self, vocabulary: Vocabulary, asked: np.ndarray) -> np.ndarray:
        """For each vector, the trained outcome whose name is most like it."""
        trained, known = self._trained(vocabulary)
        return trained[(asked @ known.T).argmax(1)]

    def _trained(self, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
        trained = np.flatnonzero(np.isin(vocabulary.tokens, self.tokens))
        return trained, self.of([vocabulary.tokens[i] for i in trained])
