"""BMI, smoking and alcohol as tokens, on the days when their level was first seen or changed."""

from collections.abc import Callable

from etl.duration import Duration
from etl.engines import Engine
from etl.settings import Concepts, Lifestyle, TokenRules
from etl.sql import first_reason, one_of, union
from etl.summary import Row

ADULT = Duration.parse("18y")
GIVEN = "LIFESTYLE/"  # starts the code of an event that is a token already
LEVELS = ("low", "mid", "high")
PLAUSIBLE = {"bmi": (10, 100), "alcohol": (0, 12), "weight": (20, 400), "height": (1, 2.5)}
# Spellings of a unit (UCUM, free text, OMOP id), and its size in kilograms or metres.
UNITS = {
    "weight": {
        ("kg", "kgs", "kilogram", "kilograms", "omop/9529"): 1,
        ("[lb_av]", "[lb_us]", "lb", "lbs", "pound", "pounds", "omop/8739"): 0.45359237,
    },
    "height": {
        ("m", "meter", "metre", "omop/9546"): 1,
        ("cm", "centimeter", "centimetre", "omop/8582"): 0.01,
        ("[in_i]", "[in_us]", "in", "inch", "inches", "omop/9330"): 0.0254,
    },
}


def lifestyle_tokens(
    engine: Engine, lifestyle: Lifestyle, rules: TokenRules
) -> tuple[str, list[Row]]:
    """A query for subject_id, day and token, and how many readings of each item were usable."""
    items = ("bmi", "weight", "height", "alcohol", "smoking")
    item = first_reason(
        {name: is_among(getattr(lifestyle, name), "concept_id", "code") for name in items}
    )
    answers = " ".join(
        f"WHEN {is_among(said, 'value_concept_id', 'lower(text_value)', str.lower)} THEN {rank}"
        for rank, said in enumerate(getattr(lifestyle, f"smoking_{level}") for level in LEVELS)
    )
    sizes = " ".join(
        f"WHEN item = '{name}' AND {one_of('lower(unit)', spellings)} THEN numeric_value * {size}"
        for name, units in UNITS.items()
        for spellings, size in units.items()
    )
    plausible = " OR ".join(
        f"item = '{name}' AND value BETWEEN {low} AND {high}"
        for name, (low, high) in PLAUSIBLE.items()
    )
    # The cut points, and carrying a height forward, hold only for the fully grown.
    suits_age = f"item IN ('smoking', 'alcohol') OR day >= {ADULT.sql_after('birth_date')}"
    engine.table(
        "readings",
        f"""SELECT subject_id, day, item,
                IF((item = 'smoking' OR {plausible}) AND ({suits_age}), value, NULL) AS value
            FROM (
                SELECT subject_id, CAST(time AS DATE) AS day, item, CAST(CASE
                    WHEN item = 'smoking' THEN CASE {answers} END {sizes}
                    WHEN item IN ('bmi', 'alcohol') THEN numeric_value END AS DOUBLE) AS value
                FROM (SELECT subject_id, time, numeric_value, text_value, descriptor FROM events)
                JOIN (SELECT * FROM (SELECT *, {item} AS item FROM described) WHERE item IS NOT NULL)
                    USING (descriptor))
            JOIN persons USING (subject_id)""",
    )
    counts = engine.rows(
        "SELECT item, count(*) AS rows, count(value) AS usable FROM readings GROUP BY 1 ORDER BY 1"
    )
    # A weight gives a BMI with the latest height up to that day, never with a later one.
    derived = f"""
        SELECT subject_id, day, 'bmi' AS item, weight / (height * height) AS value FROM (
            SELECT subject_id, day, weight, last_value(height IGNORE NULLS)
                OVER (PARTITION BY subject_id ORDER BY day) AS height
            FROM (SELECT subject_id, day, max(value) FILTER (WHERE item = 'weight') AS weight,
                    max(value) FILTER (WHERE item = 'height') AS height
                FROM readings WHERE item IN ('weight', 'height') GROUP BY subject_id, day))
        WHERE weight / (height * height) BETWEEN {PLAUSIBLE["bmi"][0]} AND {PLAUSIBLE["bmi"][1]}"""
    measured = "SELECT * FROM readings WHERE item NOT IN ('weight', 'height') AND value IS NOT NULL"
    given = f"""SELECT subject_id, CAST(time AS DATE) AS day, substr(code, {len(GIVEN) + 1}) AS token
        FROM (SELECT subject_id, time, descriptor FROM events)
        JOIN (SELECT * FROM described WHERE starts_with(code, '{GIVEN}')) USING (descriptor)"""
    rank = f"""CASE item WHEN 'bmi' THEN {_rank(rules.bmi_cuts)}
        WHEN 'alcohol' THEN {_rank(rules.alcohol_cuts)} ELSE value END"""
    level = first_reason({level: f"rank = {rank}" for rank, level in enumerate(LEVELS)})
    query = f"""
        SELECT subject_id, day, item || '_' || {level} AS token FROM (
            SELECT subject_id, day, item, max({rank}) AS rank
            FROM ({union([measured, derived])}) GROUP BY subject_id, day, item)
        QUALIFY rank IS DISTINCT FROM lag(rank) OVER (PARTITION BY subject_id, item ORDER BY day)"""
    return union([query, given]), counts


def is_among(
    concepts: Concepts, by_id: str, by_text: str, spell: Callable[[str], str] = str
) -> str:
    ids = [concept for concept in concepts if isinstance(concept, int)]
    texts = [spell(concept) for concept in concepts if isinstance(concept, str)]
    return f"({one_of(by_id, ids)} OR {one_of(by_text, texts)})"


def _rank(cuts: tuple[float, float]) -> str:
    # Values are stored as float32, so 24.9 must not come out above a cut point of 24.9.
    low, high = (cut + 1e-5 for cut in cuts)
    return f"CASE WHEN value <= {low} THEN 0 WHEN value <= {high} THEN 1 ELSE 2 END"
