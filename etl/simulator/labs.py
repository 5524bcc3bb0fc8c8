"""Labs that drift with disease and treatment, and are taken more often when they matter."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from etl.simulator.diseases import DISEASES, YEAR

YEARS_OF_WARNING = 3  # a lab's rise towards the onset of its disease has this time constant
TREATED, TAKEN_IF_WELL, TAKEN_IF_ILL = 0.7, 0.15, 0.7
UNIT_IS_SI = 0.3


class Lab(NamedTuple):
    """Every figure is invented."""

    loinc: str
    disease: str
    usual: float
    between_people: float
    noise: float
    at_onset: float  # how far it has moved by then
    a_year: float  # and how it goes on
    treatment: float
    drug: str  # ATC
    unit: str
    si: tuple[str, float, float]  # another unit, and the factor and offset to it


LABS = (
    Lab("4548-4", "E11", 5.4, 0.3, 0.3, 1.8, 0.08, -0.9, "A10BA02", "%", ("mmol/mol", 10.931, -23.52)),
    Lab("2089-1", "E78", 115, 20, 14, 60, 0.5, -55, "C10AA05", "mg/dL", ("mmol/L", 0.02586, 0)),
    Lab("2160-0", "N18", 0.9, 0.12, 0.08, 0.6, 0.06, -0.1, "C09AA05", "mg/dL", ("umol/L", 88.4, 0)),
    Lab("718-7", "D50", 14, 0.9, 0.6, -3, 0, 2, "B03AA07", "g/dL", ("g/L", 10, 0)),
)  # fmt: skip


def take_labs(
    rng: np.random.Generator, onsets: np.ndarray, visits: pa.Table
) -> tuple[pa.Table, pa.Table]:
    """Labs (visit, loinc, value, unit), and prescriptions (visit, drug)."""
    person, day = visits["person"].to_numpy(), visits["start"].cast(pa.int32()).to_numpy()
    labs, drugs = [], []
    for lab in LABS:
        column = next(i for i, disease in enumerate(DISEASES) if disease.category == lab.disease)
        years = (day - onsets[person, column]) / YEAR
        own, severity = rng.normal(size=len(onsets)), rng.lognormal(0, 0.3, len(onsets))
        is_treated = (rng.random(len(onsets)) < TREATED)[person] & (years >= 0)
        # A drug works from the visit after the one at which it was first given.
        works = is_treated & np.roll(is_treated, 1) & (np.roll(person, 1) == person)
        illness = lab.at_onset * np.exp(years.clip(max=0) / YEARS_OF_WARNING)
        illness += lab.a_year * years.clip(0, 20) + lab.treatment * works
        value = lab.usual + lab.between_people * own[person] + illness * severity[person]
        value = (value + rng.normal(0, lab.noise, len(day))).clip(min=lab.usual / 4)
        is_high = (value - lab.usual) / lab.at_onset > 0.6
        chance = np.where(is_high | (years >= 0), TAKEN_IF_ILL, TAKEN_IF_WELL)
        visit = np.flatnonzero(rng.random(len(day)) < chance)
        (unit, factor, offset), is_si = lab.si, rng.random(len(visit)) < UNIT_IS_SI
        labs.append(
            pa.table(
                {
                    "visit": visit,
                    "loinc": pa.repeat(lab.loinc, len(visit)),
                    "value": np.where(is_si, value[visit] * factor + offset, value[visit]).round(2),
                    "unit": pa.array([lab.unit, unit]).take(is_si.astype(int)),
                }
            )
        )
        given = np.flatnonzero(is_treated)
        drugs.append(pa.table({"visit": given, "drug": pa.repeat(lab.drug, len(given))}))
    return pa.concat_tables(labs), pa.concat_tables(drugs)
