"""People's visits as padded tables, and the later readings that are forecast from each."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.lives import YEAR
from model.vocabulary import SEXES

SLACK = 1 / 3  # of a lead: how far from it the forecast reading may lie


@dataclass(frozen=True)
class Visits:
    values: np.ndarray  # [person, visit, feature]; NaN where not measured. Feature 0 is the target
    context: np.ndarray  # [person, visit, 3]: the time since the last visit, age and sex
    later: np.ndarray  # [person, visit, lead]: the target then, or NaN
    split: np.ndarray

    @classmethod
    def from_tables(
        cls, features: Sequence[str], visits: pa.Table, readings: pa.Table, leads: Sequence[float]
    ) -> Visits:
        """`visits` are in order of subject_id and age; a reading's `visit` is its row there."""
        _, first, person = np.unique(
            visits["subject_id"].to_numpy(), return_index=True, return_inverse=True
        )
        place = np.arange(len(person)) - first[person]
        age = np.full((len(first), place.max() + 1), np.nan, np.float32)
        age[person, place] = visits["age_days"].to_numpy()
        values, row = (
            np.full((*age.shape, len(features)), np.nan, np.float32),
            readings["visit"].to_numpy(),
        )
        feature = pc.index_in(readings["token"], pa.array(features)).to_numpy()
        values[person[row], place[row], feature] = readings["value"].to_numpy()
        sex = pc.index_in(visits["sex"], pa.array(SEXES)).to_numpy()[first, None] - 1.0
        waited = np.log1p(np.diff(age, prepend=age[:, :1]) / 30)
        context = np.stack(np.broadcast_arrays(waited, (age / YEAR - 60) / 20, sex), 2)
        later = np.stack([_nearest(age, values[:, :, 0], lead) for lead in leads], 2)
        split = visits["split"].to_numpy()[first]
        return cls(values, np.nan_to_num(context).astype(np.float32), later, split)

    def __len__(self) -> int:
        return len(self.split)

    @property
    def lengths(self) -> np.ndarray:
        return np.isfinite(self.values[:, :, 0]).sum(1)

    def take(self, people: np.ndarray) -> Visits:
        """Padded only as far as the longest of these."""
        *tables, split = (getattr(self, field.name)[people] for field in fields(self))
        longest = np.isfinite(tables[0][:, :, 0]).sum(1).max(initial=1)
        values, context, later = (table[:, :longest] for table in tables)
        return Visits(values, context, later, split)

    def of_split(self, split: str, most: int | None = None) -> Visits:
        """Those who have anything to forecast, in an order that looks random."""
        people = np.flatnonzero((self.split == split) & np.isfinite(self.later).any((1, 2)))
        return self.take(np.random.default_rng(0).permutation(people)[:most])


def _nearest(age: np.ndarray, target: np.ndarray, lead: float) -> np.ndarray:
    found = np.full_like(target, np.nan)
    for visit in range(age.shape[1]):
        off = np.nan_to_num(np.abs(age - age[:, visit, None] - lead), nan=np.inf)
        nearest = np.take_along_axis(target, off.argmin(1)[:, None], 1)[:, 0]
        found[:, visit] = np.where(off.min(1) <= SLACK * lead, nearest, np.nan)
    return found
