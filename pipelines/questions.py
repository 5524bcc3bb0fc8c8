"""What `predict` can be asked: a code, a group of codes, or a disease's name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from etl import icd
from etl.settings import TokenRules
from etl.text import TextEncoder
from model.bundle import Bundle
from model.lives import Lives
from model.names import Names
from model.vocabulary import DEATH, SEXES
from pipelines.errors import InputError

# A code or a range, less what follows its categories.
CODES = re.compile(r"([A-Z])(\d[\dA-Z])[.\d]*[A-Z*]?(?:-([A-Z]?)(\d\d)[.\d]*)?")
DYING = re.compile(r"(all.cause )?(death|mortality|dying)( from any cause)?")
NAMES_FOR_SEX = 3  # a text is of one sex if so many of the nearest names are
LEAST_LIKENESS = 0.5  # the cosine of a text with the nearest name; words at random stay below it
MOST_QUESTIONS = 2500


@dataclass(frozen=True)
class Question:
    """It is answered by the first of some trained `members`, or else by a `blend` of all."""

    token: str
    title: str
    codes: tuple[str, ...]  # whoever has had one of these gets no answer
    members: np.ndarray | None = None
    blend: np.ndarray | None = None
    shift: float = 0  # of the blend's log rate
    nearest: str | None = None  # the trained disease whose name is most like it
    only_sex: str | None = None  # where no `codes` tell

    def __str__(self) -> str:
        unseen = f"answered by name, untrained; the nearest trained disease is {self.nearest}"
        return (
            f"{self.token}: " + "; ".join(filter(None, [self.title, self.nearest and unseen])) + "."
        )

    @property
    def possible(self) -> np.ndarray:
        """By sex + 1."""
        only = self.only_sex or _only_sex(self.codes)
        return np.array([sex == "unknown" or only in (None, sex) for sex in SEXES])


@dataclass(frozen=True)
class Asker:
    bundle: Bundle
    groups: Mapping[str, tuple[str, ...]]  # that can be asked for by their names
    text_model: str | Path | None  # else the one that the bundle names

    def questions(self, asked: Sequence[str]) -> list[Question]:
        if len(asked) > MOST_QUESTIONS:
            raise InputError(
                f"This asks {len(asked):,} questions; the limit is {MOST_QUESTIONS:,}."
            )
        found = (self._question(" ".join(text.split())) for text in asked)
        return list({question.token: question for question in found}.values())

    def _question(self, text: str) -> Question:
        if named := {name.casefold(): name for name in self.groups}.get(text.casefold()):
            return self._group(named, self.groups[named])
        if ranges := _ranges(text):
            is_one = len(ranges) == 1 and "-" not in ranges[0]
            return self._category(ranges[0]) if is_one else self._group(",".join(ranges), ranges)
        by_title = {title.casefold(): token for token, title in icd.titles().items() if title}
        if token := DEATH if DYING.fullmatch(text.lower()) else by_title.get(text.casefold()):
            return self._category(token)
        [vector] = self._encoder([text])
        likeness = self._names.vectors @ vector
        if not text or likeness.max() < LEAST_LIKENESS:
            raise InputError(
                f"{text!r} is like no disease's name. Write it in English, or give codes, as in I20-I25,I63."
            )
        alike = [self._names.tokens[i] for i in np.argsort(-likeness)[:NAMES_FOR_SEX]]
        return replace(self._by_name(text, "", (), vector), only_sex=_only_sex(alike))

    def _category(self, token: str) -> Question:
        vocabulary, title = self.bundle.vocabulary, icd.titles().get(token, "")
        trained = vocabulary.aliases.get(token, token)
        if (members := self._members([trained])).any():
            title = title or vocabulary.outcomes[int(members.argmax())].title
            return Question(token, title, (token, trained), members)
        if token == DEATH:
            raise InputError("The bundle had too few deaths to learn from.")
        if not title:
            raise InputError(f"{token} is not in the bundle, nor a category of WHO's ICD-10.")
        return self._by_name(token, title, (token,), self._names.of([token])[0])

    def _group(self, name: str, ranges: tuple[str, ...]) -> Question:
        known = {*icd.titles(), *self.bundle.vocabulary.tokens}
        codes = {token for token in known if len(token) == 3 and icd.is_within(token, ranges)}
        if lacking := [each for each in ranges if not any(icd.is_within(c, [each]) for c in codes)]:
            raise InputError(f"No category of ICD-10 lies in {lacking[0]}.")
        if not (members := self._members(sorted(codes))).any():
            raise InputError(f"The bundle learnt no disease in {name}. Ask for each code alone.")
        trained = [self.bundle.vocabulary.tokens[i] for i in np.flatnonzero(members)]
        return Question(name, f"The first of {', '.join(trained)}", tuple(sorted(codes)), members)

    def _by_name(
        self, token: str, title: str, codes: tuple[str, ...], vector: np.ndarray
    ) -> Question:
        vocabulary, origin = self.bundle.vocabulary, self.bundle.origin
        [blend] = self._names.blends(vocabulary, vector[None])
        nearest = vocabulary.outcomes[self._names.nearest(vocabulary, vector[None])[0]]
        shift = 0.0
        if codes and icd.is_within(token, TokenRules(**origin["token_rules"]).diseases):
            # It was looked for and had too few cases, so it is rarer than all that it blends.
            log_cases = blend @ np.log([outcome.cases or 1 for outcome in vocabulary.outcomes])
            shift = min(0, np.log(origin["cohort"]["min_cases"] / 2) - log_cases)
        return Question(token, title, codes, None, blend, shift, f"{nearest.token} {nearest.title}")

    def _members(self, tokens: list[str]) -> np.ndarray:
        vocabulary = self.bundle.vocabulary
        return (
            np.isin([outcome.token for outcome in vocabulary.outcomes], tokens) & vocabulary.learnt
        )

    @property
    def _names(self) -> Names:
        if not self.bundle.names:
            raise InputError(
                "This asks for a disease that the bundle did not learn, and it has no names to go by."
                " Its vocabulary.json lists those that it learnt. For any other, train with"
                " names = true under [text] in the site file."
            )
        return self.bundle.names

    @cached_property
    def _encoder(self) -> TextEncoder:
        names = self._names
        encoder = TextEncoder(model := self.text_model or names.model)
        if encoder.fingerprint != names.fingerprint:
            raise InputError(f"{model} is not the text model of the bundle's names, {names.model}.")
        return encoder


def answer(
    bundle: Bundle, questions: list[Question], lives: Lives, age: np.ndarray, days: int
) -> np.ndarray:
    """[person, question]: the risk within `days` of `age`."""
    from model.risk import blended_risks, model_risks

    when = age, 0 * age, np.full(len(age), days)
    risks = np.empty((len(lives), len(questions)), np.float32)
    death = np.arange(bundle.network.outcomes) == bundle.network.outcomes - 1
    if members := {i: q.members for i, q in enumerate(questions) if q.members is not None}:
        groups = np.array([*members.values(), death])
        found = model_risks(bundle.network, lives, *when, groups=groups)
        risks[:, [*members]] = np.where(groups[:-1, -1], found[:, -1:], found[:, :-1])
    if unseen := {i: q for i, q in enumerate(questions) if q.members is None}:
        blends, shifts = zip(*((q.blend, q.shift) for q in unseen.values()), strict=True)
        risks[:, [*unseen]] = blended_risks(
            bundle.network, lives, *when, blends=np.array(blends), shifts=np.array(shifts)
        )
    return risks * np.array([question.possible for question in questions]).T[lives.sex + 1]


def _ranges(text: str) -> tuple[str, ...]:
    """None unless the text is all codes."""
    words = re.findall("[^ ,;+]+", re.sub(" ?[-\N{EN DASH}] ?", "-", text.upper()))
    found = [match.groups() for match in map(CODES.fullmatch, words) if match]
    spelt = (f"{a}{start}" + (f"-{b or a}{end}" if end else "") for a, start, b, end in found)
    return tuple(dict.fromkeys(spelt)) if len(found) == len(words) else ()


def _only_sex(codes: Sequence[str]) -> str | None:
    sexes = {*map(icd.sex_of, codes)}
    return sexes.pop() if len(sexes) == 1 else None
