"""The simulated world's diseases, and how they lead to one another. Every figure is invented."""

from typing import NamedTuple

YEAR = 365.25


class Disease(NamedTuple):
    category: str
    per_thousand: float  # a year, at 60, with no risk factor
    per_decade: float  # the rate ratio for ten years of age
    male: float = 1  # rate ratios, here and below
    obese: float = 1
    smoker: float = 1
    drinker: float = 1
    fatal: float = 1  # on death
    acute: bool = False  # it leads to a stay in hospital; others wait for the next visit
    only: str | None = None


DISEASES = (
    Disease("A41", 1.0, 1.8, 1.2, fatal=1.8, acute=True),
    Disease("C18", 0.7, 1.8, 1.3, obese=1.3, drinker=1.3, fatal=2.0),
    Disease("C34", 0.4, 1.9, 1.3, smoker=8, fatal=6.0),
    Disease("C50", 2.5, 1.3, drinker=1.3, fatal=1.4, only="female"),
    Disease("C61", 2.5, 2.0, fatal=1.2, only="male"),
    Disease("C78", 0.1, 1.4, fatal=6.0),
    Disease("D50", 3.0, 1.3, 0.5),
    Disease("E03", 3.5, 1.2, 0.3),
    Disease("E11", 4.0, 1.4, 1.4, obese=3.5, fatal=1.2),
    Disease("E66", 2.0, 0.95, obese=8),
    Disease("E78", 10, 1.3, 1.2, obese=1.5),
    Disease("F03", 0.3, 3.2, fatal=2.2),
    Disease("F10", 0.8, 0.85, 2.5, smoker=2, drinker=8, fatal=1.6),
    Disease("F32", 5.0, 0.9, 0.6, smoker=1.4),
    Disease("F41", 4.0, 0.85, 0.55),
    Disease("G20", 0.3, 2.2, 1.6, fatal=1.6),
    Disease("G43", 1.5, 0.7, 0.35),
    Disease("G47", 2.0, 1.05, 1.8, obese=3),
    Disease("G62", 1.0, 1.5, drinker=2),
    Disease("H25", 5.0, 2.3, 0.85, smoker=1.3),
    Disease("H40", 1.5, 1.7),
    Disease("H91", 2.5, 1.8, 1.3),
    Disease("I10", 14, 1.5, 1.2, obese=2, drinker=1.3),
    Disease("I21", 1.2, 1.6, 2.2, smoker=2.3, fatal=1.4, acute=True),
    Disease("I25", 2.5, 1.7, 2.0, smoker=1.7, fatal=1.2),
    Disease("I26", 0.6, 1.5, obese=1.8, fatal=1.4, acute=True),
    Disease("I48", 2.0, 2.1, 1.5, obese=1.4, drinker=1.4, fatal=1.2),
    Disease("I50", 0.8, 2.1, 1.3, obese=1.6, fatal=2.0, acute=True),
    Disease("I63", 0.9, 2.0, 1.3, smoker=1.8, fatal=1.8, acute=True),
    Disease("I73", 0.8, 1.7, 1.4, smoker=3.5, fatal=1.2),
    Disease("J18", 3.0, 1.7, 1.2, smoker=1.7, fatal=1.4, acute=True),
    Disease("J44", 1.2, 1.7, 1.1, smoker=7, fatal=1.6),
    Disease("J45", 3.0, 0.85, 0.8, obese=1.4),
    Disease("K21", 7.0, 1.15, obese=1.6),
    Disease("K29", 4.0, 1.2, drinker=1.6),
    Disease("K57", 3.5, 1.7, obese=1.3),
    Disease("K74", 0.2, 1.3, 1.4, obese=1.8, drinker=3, fatal=2.5),
    Disease("K80", 3.0, 1.2, 0.5, obese=2.2, acute=True),
    Disease("L03", 3.0, 1.2, 1.2, obese=2),
    Disease("L40", 1.2, 1.0, smoker=1.5),
    Disease("M06", 0.8, 1.25, 0.45, smoker=1.6),
    Disease("M10", 1.5, 1.4, 3.5, obese=2, drinker=2),
    Disease("M17", 4.5, 1.5, 0.8, obese=2.8),
    Disease("M54", 12, 1.0, 0.85, obese=1.3),
    Disease("M81", 1.8, 1.9, 0.2, obese=0.6, smoker=1.4),
    Disease("N17", 0.9, 1.9, 1.3, fatal=1.6, acute=True),
    Disease("N18", 1.5, 2.1, obese=1.4, fatal=1.4),
    Disease("N39", 6.0, 1.3, 0.35),
    Disease("N40", 8.0, 1.9, only="male"),
)
DEATH = Disease("death", 3.0, 2.3, 1.5, obese=1.1, smoker=1.6, drinker=1.2)

# An earlier disease, and the rate ratios that it puts on later ones.
LINKS: dict[str, dict[str, float]] = {
    "A41": {"N17": 4, "J18": 2},
    "C18": {"C78": 40, "D50": 4, "I26": 3, "A41": 2.5},
    "C34": {"C78": 60, "J18": 5, "I26": 4},
    "C50": {"C78": 20, "M81": 2, "F32": 1.5},
    "C61": {"C78": 8, "N39": 2},
    "C78": {"I26": 3, "A41": 3},
    "E03": {"E78": 1.6, "F32": 1.4},
    "E11": {"I10": 1.8, "E78": 2.5, "N18": 3, "G62": 6, "I25": 2, "I73": 3, "H25": 1.6, "L03": 2.2,
            "N39": 1.7, "H40": 1.6, "I63": 1.6},
    "E66": {"E11": 2.2, "G47": 3, "M17": 1.6, "I10": 1.4, "K21": 1.5, "K74": 2},
    "E78": {"I25": 2, "I21": 1.6, "I10": 1.6, "E11": 1.5},
    "F03": {"J18": 2.5, "N39": 2.5},
    "F10": {"K74": 10, "F32": 2.5, "G62": 3, "K29": 2.5},
    "F32": {"F41": 5, "F10": 2, "G47": 1.8, "M54": 1.6, "F03": 1.8},
    "F41": {"F32": 4, "G43": 2, "K21": 1.7},
    "G20": {"F03": 5, "J18": 2},
    "H25": {"H40": 2.2, "H91": 1.5},
    "I10": {"I25": 2, "I48": 1.8, "I63": 2.2, "N18": 2.5, "I50": 1.8, "E78": 2, "M10": 1.6},
    "I21": {"I25": 8, "I50": 3.5, "E78": 2},
    "I25": {"I21": 4, "I50": 2.5, "I48": 1.7, "I73": 2},
    "I48": {"I63": 3.5, "I50": 3.5},
    "I50": {"N17": 3, "I48": 2.5, "J18": 2, "N18": 2},
    "I63": {"F03": 3, "F32": 1.8, "J18": 1.8},
    "J44": {"J18": 4, "C34": 2.5, "I50": 1.8, "M81": 1.7},
    "J45": {"J44": 3, "J18": 1.6, "K21": 1.5},
    "K21": {"K29": 4, "D50": 1.5, "K57": 1.6, "K80": 1.5},
    "K29": {"D50": 2.5, "K21": 2.5},
    "L40": {"M06": 3},
    "M06": {"M81": 3, "M17": 1.8, "D50": 1.8},
    "M54": {"M17": 1.7, "F32": 1.4},
    "N17": {"N18": 5},
    "N18": {"N17": 4, "D50": 2.5, "M10": 3, "I50": 1.6},
    "N39": {"A41": 2.5},
    "N40": {"N39": 3, "C61": 2},
}  # fmt: skip

# Where cancers are five times as common, and their spread is recorded by its site.
AT_A_CANCER_CENTRE = (
    *(
        d._replace(per_thousand=5 * d.per_thousand) if "C" < d.category < "C77" else d
        for d in DISEASES
    ),
    Disease("C77", 0.3, 1.1, fatal=1.5),
    Disease("C79", 0.2, 1.2, fatal=5.0),
)
SPREAD: dict[str, dict[str, float]] = LINKS | {
    "C18": LINKS["C18"] | {"C77": 40, "C79": 8},
    "C34": LINKS["C34"] | {"C77": 60, "C79": 60},
    "C50": LINKS["C50"] | {"C77": 50, "C79": 15},
    "C61": LINKS["C61"] | {"C77": 10, "C79": 40},
    "C77": {"C78": 4, "C79": 4},
}
