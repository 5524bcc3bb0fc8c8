"""Telling that two extracts share people, from something that a bundle may carry.

A sketch is a SimHash of ids, sexes and birth dates. Each of its places is the sign of a sum over
many people, and extracts that overlap agree in most places.
"""

import numpy as np

from etl.engines import Engine

LONGEST, SHORTEST = 1024, 32
PEOPLE_PER_PLACE = 20
STANDARD_DEVIATIONS = 4.5


def place_sums(engine: Engine) -> list[int]:
    """Of `roster`. At a small site these rest on single people, so they stay there."""
    rows = engine.rows(
        f"""SELECT person % {LONGEST} AS place,
                CAST(sum(person // {LONGEST} % 1000001 - 500000) AS BIGINT) AS total
            FROM (SELECT stable_hash(source_id || sex || earliest_birth) AS person
                FROM roster WHERE dropped IS NULL)
            GROUP BY 1"""
    )
    by_place = {row["place"]: row["total"] for row in rows}
    return [by_place.get(place, 0) for place in range(LONGEST)]


def sketch(sums: list[int], people: int) -> str:
    length = LONGEST
    while length * PEOPLE_PER_PLACE > people and length >= SHORTEST:
        length //= 2
    if length < SHORTEST:
        return ""
    return "".join("+" if sign > 0 else "-" for sign in _signs(sums, length))


def share_people(sums: list[int], other: str) -> bool:
    """Whether a site agrees with another's sketch more than chance allows."""
    if not other:
        return False
    votes = _signs(sums, len(other)) * [1 if sign == "+" else -1 for sign in other]
    return bool(votes.sum() > STANDARD_DEVIATIONS * np.abs(votes).sum() ** 0.5)


def _signs(sums: list[int], length: int) -> np.ndarray:
    return np.sign(np.reshape(sums, (-1, length)).sum(0))
