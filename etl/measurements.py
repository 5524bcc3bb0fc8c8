"""Lab values and other measurements, each in one unit, with the absurd ones set aside."""

from collections.abc import Mapping
from typing import NamedTuple

from etl.engines import Engine
from etl.lifestyle import is_among
from etl.settings import Concepts
from etl.sql import case, first_reason, literal, one_of

CODE_SHAPED = r"^[A-Za-z][\w|-]{1,19}/[\w./-]{1,40}\z"  # other codes can be free text
UNIT_SHAPED = r"^[\w%/*.\[\]{}^-]{1,20}\z"
# Other spellings of a unit, once it is in lower case and has no spaces.
SPELLINGS = {
    "%": ("omop/8554", "percent"),
    "mg/dl": ("omop/8840",),
    "g/dl": ("omop/8713",),
    "g/l": ("omop/8636",),
    "mg/l": ("omop/8751",),
    "mmol/l": ("omop/8753",),
    "umol/l": ("omop/8749",),
    "ug/l": ("omop/8748",),
    "ug/dl": ("omop/8837",),
    "ng/ml": ("omop/8842",),
    "mmol/mol": ("omop/9579",),
    "mmhg": ("omop/8876", "mm[hg]"),
}
# Concentrations of any substance: the unit that each is turned into, and the factor.
SIZES = {
    "g/dl": ("mg/dl", 1000), "g/l": ("mg/dl", 100), "mg/l": ("mg/dl", 0.1), "ug/ml": ("mg/dl", 0.1),
    "ug/dl": ("mg/dl", 1e-3), "ug/l": ("mg/dl", 1e-4), "ng/ml": ("mg/dl", 1e-4),
    "umol/l": ("mmol/l", 1e-3), "nmol/l": ("mmol/l", 1e-6),
}  # fmt: skip
# The usual unit of the LOINC codes that count moles, for a reading that has none.
MOLAR = {
    "mmol/l": ("14749-6", "22748-8", "39469-2", "14646-4", "14647-2", "14927-8", "59260-0"),
    "umol/l": ("14682-9",),
    "mmol/mol": ("59261-8",),
}


class Analyte(NamedTuple):
    loinc: tuple[str, ...]
    unit: str  # also that of a reading with none
    plausible: tuple[float, float]
    factors: Mapping[str, float]  # from the units that SIZES leaves
    offsets: Mapping[str, float] = {}


def _by_mass(mg_dl_per_mmol_l: float) -> dict[str, float]:
    return {"mg/dl": 1, "mmol/l": mg_dl_per_mmol_l}


ANALYTES = {
    "hba1c": Analyte(("4548-4", "17856-6", "59261-8"), "%", (2.5, 25),
                     {"%": 1, "mmol/mol": 0.09148}, {"mmol/mol": 2.152}),
    "glucose": Analyte(("2345-7", "14749-6"), "mg/dL", (10, 2500), _by_mass(18.016)),
    "ldl": Analyte(("2089-1", "13457-7", "18262-6", "22748-8", "39469-2"), "mg/dL", (10, 1000),
                   _by_mass(38.67)),
    "hdl": Analyte(("2085-9", "14646-4"), "mg/dL", (4, 250), _by_mass(38.67)),
    "cholesterol": Analyte(("2093-3", "14647-2"), "mg/dL", (30, 1500), _by_mass(38.67)),
    "triglycerides": Analyte(("2571-8", "14927-8"), "mg/dL", (10, 15_000), _by_mass(88.57)),
    "creatinine": Analyte(("2160-0", "14682-9"), "mg/dL", (0.1, 30), _by_mass(11.312)),
    "haemoglobin": Analyte(("718-7", "59260-0"), "g/dL", (2, 26), {"mg/dl": 1e-3, "mmol/l": 1.611}),
    "systolic": Analyte(("8480-6",), "mmHg", (40, 320), {"mmhg": 1}),
    "diastolic": Analyte(("8462-4",), "mmHg", (15, 220), {"mmhg": 1}),
}  # fmt: skip


def open_measurements(engine: Engine, named: Mapping[str, Concepts]) -> None:
    """The view `measured`: subject_id, day, variable, and a value that is NULL where it is absurd.

    A variable is a known analyte's name; else the site's name for it, or its code, and its unit.
    `variables` has the variable of each descriptor.
    """
    codes = {name: tuple(f"LOINC/{code}" for code in a.loinc) for name, a in ANALYTES.items()}
    names = {
        name: is_among((*named.get(name, ()), *codes.get(name, ())), "concept_id", "code")
        for name in (*named, *codes)
    }
    micro = "^(\N{MICRO SIGN}|\N{GREEK SMALL LETTER MU}|mc)"
    written = f"nullif(regexp_replace(replace(lower(unit), ' ', ''), '{micro}', 'u'), '')"
    implied = first_reason(
        {unit: one_of("code", (f"LOINC/{c}" for c in own)) for unit, own in MOLAR.items()}
    )
    spelt = first_reason({unit: one_of(written, others) for unit, others in SPELLINGS.items()})
    units = case({f"spelt = '{unit}'": literal(to) for unit, (to, _) in SIZES.items()}, "spelt")
    sizes = case({f"spelt = '{unit}'": size for unit, (_, size) in SIZES.items()}, 1)
    factors, offsets, lows, highs = (dict[str, float]() for _ in range(4))
    for name, analyte in ANALYTES.items():
        this = f"name = '{name}'"
        factors[f"{this} AND base IS NULL"] = 1
        factors |= {f"{this} AND base = '{u}'": factor for u, factor in analyte.factors.items()}
        offsets |= {f"{this} AND base = '{u}'": offset for u, offset in analyte.offsets.items()}
        lows[this], highs[this] = analyte.plausible
    is_known = f"coalesce({one_of('name', ANALYTES)}, FALSE)"
    label = f"coalesce(name, IF(regexp_matches(code, '{CODE_SHAPED}'), code, NULL))"
    is_spelt = f"regexp_matches(coalesce(base, 'none'), '{UNIT_SHAPED}')"
    engine.table(
        "variables",
        f"""SELECT descriptor, code, concept_id, {is_known} AS is_known,
                IF({is_known}, name, IF({is_spelt}, {label} || coalesce(':' || base, ''), NULL)) AS variable,
                size * CAST(IF({is_known}, {case(factors, "NULL")}, 1) AS DOUBLE) AS factor,
                CAST({case(offsets, 0)} AS DOUBLE) AS shift,
                CAST({case(lows, "NULL")} AS DOUBLE) AS low, CAST({case(highs, "NULL")} AS DOUBLE) AS high
            FROM (SELECT *, {units} AS base, CAST({sizes} AS DOUBLE) AS size FROM (
                SELECT *, {first_reason(names)} AS name, coalesce({spelt}, {written}, {implied}) AS spelt
                FROM described WHERE kind IN ('measurement', 'observation')))""",
    )
    engine.view(
        "measured",
        """SELECT subject_id, day, variable, is_known,
                IF(NOT is_known OR value BETWEEN low AND high, value, NULL) AS value
            FROM (SELECT *, CAST(time AS DATE) AS day,
                    CAST(numeric_value AS DOUBLE) * factor + shift AS value
                FROM (SELECT subject_id, time, numeric_value, descriptor FROM events
                    WHERE numeric_value IS NOT NULL AND time IS NOT NULL)
                JOIN (SELECT * FROM variables WHERE variable IS NOT NULL) USING (descriptor))""",
    )


# One reading a day: the highest. As a float, since the events hold no more digits than that.
DAILY = """SELECT subject_id, day, variable, CAST(max(value) AS FLOAT) AS value FROM measured
    WHERE value IS NOT NULL GROUP BY subject_id, day, variable"""


def unit_of(variable: str) -> str:
    return ANALYTES[variable].unit if variable in ANALYTES else variable.partition(":")[2]
