"""A history typed by hand, such as "female I10@52 bmi_high@55.5"."""

import math
import re
from difflib import get_close_matches
from itertools import compress

import numpy as np
import pyarrow as pa

from model.errors import ModelError
from model.lives import YEAR, Lives
from model.vocabulary import DEATH, SEX_TOKENS, Vocabulary

EXAMPLE = 'Write a sex, then tokens with their ages in years: "female I10@52 bmi_high@55.5".'
ENTRY = re.compile(r"([^@]+)(?:@(\d+(?:\.\d+)?))?")


def days_of(years: float) -> int:
    return math.ceil(years * YEAR)


def typed_life(vocabulary: Vocabulary, history: str, age: float) -> Lives:
    rows = {_read(entry, vocabulary, age) for entry in re.findall(r"[^\s,;]+", history)}
    if sum(token in SEX_TOKENS for _, token in rows) != 1:
        raise ModelError(f"A history has one of female, male and sex_unknown. {EXAMPLE}")
    sex = next(SEX_TOKENS.index(token) for _, token in rows if token in SEX_TOKENS)
    typed = {token for _, token in rows}
    for outcome in compress(vocabulary.outcomes, vocabulary.impossible[sex]):
        if outcome.token in typed:
            raise ModelError(f"{outcome.token} occurs only in the {outcome.only_sex} sex.")
    if not vocabulary.repeats:
        diseases = {outcome.token for outcome in vocabulary.outcomes}
        firsts = {token: day for day, token in sorted(rows, reverse=True)}
        rows = {
            (day, token) for day, token in rows if token not in diseases or day == firsts[token]
        }
    days, tokens = zip(*sorted(rows), strict=True)
    table = pa.table({"subject_id": [0] * len(rows), "age_days": days, "token": tokens})
    return Lives.from_tables(vocabulary, table)


def known_token(name: str, vocabulary: Vocabulary) -> str:
    """In any letter case. A longer ICD-10 code stands for its category, and hba1c=7 for its level."""
    if reading := re.fullmatch(r"(?:lab:)?([^<>]+)=(-?\d+(?:\.\d+)?)", name):
        for measurement in vocabulary.edges:
            if measurement.lower() == f"lab:{reading[1].lower()}":
                level = vocabulary.encode(pa.array([measurement]), np.array([float(reading[2])]))
                return vocabulary.tokens[level[0]]
    known = {token.lower(): token for token in vocabulary.tokens}
    known |= {alias.lower(): token for alias, token in vocabulary.aliases.items()}
    spelt = re.sub(r"^([a-z]\d\w)\.?\w{0,4}$", r"\1", name.lower())
    if token := known.get(spelt) or known.get(f"sex_{spelt}"):
        return token
    titles = {o.title.lower(): o.token for o in vocabulary.outcomes if o.title}
    near = [token for title, token in titles.items() if len(spelt) > 3 and spelt in title]
    near += [known[close] for close in get_close_matches(spelt, known)]
    advice = f" Did you mean {' or '.join(near[:3])}?" if near else ""
    raise ModelError(f"The bundle has no token {name!r}; its vocabulary.json lists all.{advice}")


def _read(entry: str, vocabulary: Vocabulary, age: float) -> tuple[int, str]:
    if not (match := ENTRY.fullmatch(entry)):
        raise ModelError(f"{entry!r} cannot be read. {EXAMPLE}")
    token = known_token(match[1], vocabulary)
    if token in SEX_TOKENS:
        return 0, token
    if token == DEATH:
        raise ModelError("A history that holds death has no future.")
    if match[2] is None:
        raise ModelError(f"{entry!r} has no age. {EXAMPLE}")
    if float(match[2]) > age:
        raise ModelError(f"{entry!r} lies after the age asked about, {age:g}.")
    return days_of(float(match[2])), token
