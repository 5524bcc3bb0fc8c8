"""What a source asks of a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal

type Kind = Literal["id", "text", "integer", "number", "time", "raw"]  # raw is text, left as it is

SHARD_NUMBER = r"[-_. ](part|shard|chunk)?[-_]?\d+([-_](of[-_])?\d+)*"
BIOBANK_FIELD = re.compile(r"(?:f\.)?(\d+)[._](\d+)\.(\d+)|p(\d+)(?:_i(\d+))?(?:_a(\d+))?")


def column_name(heading: str) -> str:
    """One spelling for each heading. UK Biobank's f.31.0.0 and 31-0.0 are both p31."""
    name = re.sub(r"[\s-]+", "_", heading.strip("\ufeff \t\xa0").lower())
    if match := BIOBANK_FIELD.fullmatch(name):
        number, instance, array = match.groups()[:3] if match[1] else match.groups("0")[3:]
        return f"p{number}" + f"_i{instance}" * (instance != "0") + f"_a{array}" * (array != "0")
    return "eid" if name == "f.eid" else name


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # or a pattern of paths, such as */claims_*.csv
    required: Mapping[str, Kind]
    optional: Mapping[str, Kind] = field(default_factory=dict)  # these may be patterns, as dx_*
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # other column names
    other_names: tuple[str, ...] = ()
    needed: bool = False
    lookup: bool = False  # other tables depend on it, so a sample takes all of it
    yearly: bool = False  # it comes as bef2015, bef2016, ... in folders of any depth
    raw_tabs: bool = False  # when tab-separated, a quote is an ordinary character
    users_own: bool = False  # a list or map, which is UTF-8 whatever the extract is
    vocabulary: bool = False  # it is also looked for where `vocabulary` points
    path: Path | None = None  # where it lies, if outside the extract

    @cached_property
    def columns(self) -> dict[str, Kind]:
        return {
            name: kind
            for name, kind in {**self.optional, **self.required}.items()
            if "*" not in name
        }

    @cached_property
    def _spellings(self) -> dict[str, str]:
        others = {alias: name for name, aliases in self.aliases.items() for alias in aliases}
        return {name: name for name in self.columns} | {
            a: n for a, n in others.items() if n in self.columns
        }

    def wants(self, heading: str) -> tuple[str, Kind] | None:
        """The column that a heading stands for, and its kind."""
        name = column_name(heading)
        if name in self._spellings:
            return self._spellings[name], self.columns[self._spellings[name]]
        if re.fullmatch(r"|unnamed:_0|__index_level_\d+__", name):  # a data frame's index
            return None
        patterns = (
            kind
            for pattern, kind in self.optional.items()
            if "*" in pattern and fnmatchcase(name, pattern)
        )
        return next(((name, kind) for kind in patterns), None)

    def count_known(self, row: Sequence[str]) -> int:
        """The likeliest header has most. A pattern that any cell fits says nothing."""
        named = replace(self, optional={}) if "*" in self.optional else self
        return sum(map(bool, map(named.wants, row)))

    def rank(self, heading: str) -> int:
        """Of two headings for one column, the lower wins."""
        return (
            list(self._spellings).index(name)
            if (name := column_name(heading)) in self._spellings
            else 0
        )

    def match(self, stored_name: str) -> re.Match[str] | None:
        """Its group `number` is set for one of several shards."""
        names = "|".join(map(re.escape, (self.name, *self.other_names)))
        number = rf"\d+|{SHARD_NUMBER}" if self.yearly else SHARD_NUMBER
        return re.fullmatch(
            rf"(?:{names})(?P<plural>s)?(?P<number>{number})?(\..+)?", stored_name, re.I
        )
