"""People who withdrew, known only by a keyed hash of their subject id."""

from dataclasses import dataclass, field

import pyarrow as pa

from etl.engines import Engine


@dataclass(frozen=True)
class Erased:
    secret: str = field(default="", repr=False)
    hashes: tuple[str, ...] = ()

    def load(self, engine: Engine) -> None:
        """The tables `erasure_key` and `erased`. The key is data, because an error can quote a query."""
        engine.load("erasure_key", pa.table({"secret": [self.secret]}))
        engine.load("erased", pa.table({"digest": pa.array(self.hashes, pa.string())}))


def keyed_hash(subject_id: str) -> str:
    """SQL, for rows that are joined to `erasure_key`."""
    return f"sha256(secret || CAST({subject_id} AS VARCHAR))"


def is_erased(subject_id: str) -> str:
    return f"{keyed_hash(subject_id)} IN (SELECT digest FROM erased)"
