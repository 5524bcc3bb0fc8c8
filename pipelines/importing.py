"""A checkpoint of the reference Delphi code, as a bundle."""

import hashlib
from collections import Counter
from pathlib import Path

from etl import icd
from etl.settings import TokenRules
from etl.sources.delphi import token_of
from model.bundle import LONGEST_HORIZON, Bundle, Reach
from model.vocabulary import DEATH, SEX_TOKENS
from pipelines.bundles import made_now, make_vocabulary, save_bundle
from pipelines.errors import InputError
from pipelines.outputs import check_folder

PUBLISHED_REACH = Reach(youngest=0, oldest=81, horizon=LONGEST_HORIZON)
FIRST_LABELS = 2  # padding and no event


def import_bundle(checkpoint: Path, labels: Path, out: Path) -> list[str]:
    """Returns what a user should know of the labels."""
    from model.delphi.importing import import_network

    check_folder(out, "bundle")
    try:
        lines = labels.read_text(encoding="utf-8-sig").rstrip().splitlines()
    except UnicodeError:
        raise InputError(f"{labels} is not UTF-8 text.") from None
    tokens = [*map(token_of, lines)]
    if any(tokens[:FIRST_LABELS]) or not {DEATH, "sex_female", "sex_male"} <= set(tokens):
        raise InputError(
            f"{labels} is not Delphi's labels.csv: a line for each token and no header, with"
            " Padding and No event first, and Female, Male and Death among the rest."
        )
    named = Counter(filter(None, tokens))
    outcomes = [token for token in named if len(token) == 3 or token == DEATH]
    vocabulary = make_vocabulary(
        [{"token": token, "cases": 0, "only_sex": icd.sex_of(token)} for token in sorted(outcomes)],
        [token for token in named if token not in (*outcomes, *SEX_TOKENS)],
    )
    network = import_network(checkpoint, vocabulary, tokens)
    with checkpoint.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    origin = made_now() | {
        "site": "a Delphi checkpoint",
        "population": None,
        "imported": {"sha256": digest},
        "token_rules": TokenRules().model_dump(mode="json"),
        "training_end": None,
        "changed_tolerances": {},
    }
    save_bundle(Bundle(network, vocabulary, PUBLISHED_REACH, origin), out)
    others = (line for line, token in zip(lines, tokens, strict=True) if token is None)
    return [
        *(f"{token} has {n} labels, whose rates are added." for token, n in named.items() if n > 1),
        *(f"{line} is no ICD-10 category, and gets no risk." for line in [*others][FIRST_LABELS:]),
    ]
