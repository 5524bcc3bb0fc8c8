"""What each gate expects, and what to tell someone whose data fall short."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class Tolerances(BaseModel):
    """The [gates] table of a site file: shares of rows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    max_unmapped: Share = 0.10
    max_implausible: Share = 0.01
    max_unknown_people: Share = 0.001
    max_without_birth: Share = 0.5
    max_unknown_sex: Share = 0.5
    max_unreadable: Share = 0.0
    max_absurd: Share = 0.05
    max_vanished: Share = 0.01
    max_shrinkage: Share = 0.02
    max_revision: Share = 0.1
    max_jump: Share = 0.5

    def changed(self) -> dict[str, float]:
        return self.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class Rule:
    """A measure must be zero, unless it has a `tolerance` or must be `at_least` something."""

    check: str
    title: str
    counted: str
    advice: str
    tolerance: str | None = None
    at_least: int | None = None
    bad_input: bool = False  # the files are at fault, more than what they say

    def limits(self, tolerances: Tolerances) -> tuple[float, float | None]:
        most = getattr(tolerances, self.tolerance) if self.tolerance else 0
        return (self.at_least, None) if self.at_least else (0, most)


OUR_FAULT = "No extract should cause this: it is a fault in Castalia. Please report this message."
IF_MEANT = "If this is meant, raise the limit until a refresh has taken the delivery."
ROWS_ADD_UP = Rule("rows_add_up", "Rows add up", "rows are neither kept nor dropped", OUR_FAULT)

SUITES: dict[str, tuple[Rule, ...]] = {
    "events": (
        Rule("people", "There are people", "usable people",
             "The extract is empty, or nobody in it has a year of birth.",
             at_least=1, bad_input=True),
        Rule("records", "There are records", "clinical records",
             "The extract's clinical tables are empty.", at_least=1, bad_input=True),
        Rule("unreadable", "Values can be read", "rows are empty or unreadable in this column",
             "Ambiguous dates need a setting in the site file: date_order = \"dmy\" or \"mdy\" for"
             " 01/02/2020, two_digit_years_from = 1930 (say) for 17-NOV-85, and day_numbers ="
             " \"sas\" or \"excel\" for 20454. Concept ids must be whole numbers, and no id may be"
             " in scientific notation. A vector is finite numbers with decimal points, as in [0.1, -2]."
             " Else mend the extract, or let such rows be dropped.",
             tolerance="max_unreadable", bad_input=True),
        Rule("duplicate_people", "Each person is listed once", "rows repeat a person's id",
             "A shard may have been delivered twice, or a spreadsheet may have rounded long ids."
             " Keep one row for each person.", bad_input=True),
        Rule("births", "People have a year of birth", "people have no year of birth",
             "They are dropped, with their records.", tolerance="max_without_birth"),
        Rule("sexes", "People have a sex", "people are of unknown sex",
             "It may be coded in a way that this source does not expect.",
             tolerance="max_unknown_sex"),
        Rule("shared_subject_ids", "Subject ids are distinct", "people share a subject id",
             "Two text ids have the same hash. Give one of these people another id."),
        Rule("unknown_people", "Records belong to listed people",
             "rows are of someone who is not in the table of people",
             "That table may be cut short or from another delivery, or its ids written another way"
             " (with leading zeros, say).", tolerance="max_unknown_people"),
        Rule("joins", "Records find the row that dates them",
             "rows have no contact or admission to join, or several that differ",
             "That table may be cut short or from another delivery, or its keys reused.",
             tolerance="max_unknown_people"),
        Rule("implausible_dates", "Dates lie within life",
             "rows are before birth, over 60 days after death, or impossibly dated",
             "Look for filler dates such as 1900-01-01, dates shifted in only some tables, and"
             " periods that end before they start. Such rows are dropped.", tolerance="max_implausible"),
        Rule("meds_conformance", "Events are valid MEDS", "found", OUR_FAULT),
        ROWS_ADD_UP,
    ),
    "tokens": (
        Rule("unmapped", "Diagnoses reach ICD-10", "diagnoses have no ICD-10 category",
             "Castalia never guesses a code system. For SNOMED, point `vocabulary` in the site file"
             " to an OHDSI Athena download with ICD-10. Under [codes], source_values = \"icd10\","
             " \"icd9cm\" or \"mixed\" says what bare codes are, short_icd9 = true reads"
             " ICD-9-CM codes that lack their last digits, icd8_map names the published map"
             " of ICD-8, and exclude_types leaves out rows that are not diagnoses. For any others,"
             " run `castalia export SITE.toml unmapped --out map.csv`, fill in its column icd10,"
             " and set map = \"map.csv\".",
             tolerance="max_unmapped"),
        Rule("diagnoses", "There are diagnoses", "diagnoses that give a token",
             "Check that the diagnosis table has rows, and that exclude_types, exclude_statuses and"
             " `diseases` leave some. In i2b2, the prefix of diagnoses may need naming.", at_least=1),
        Rule("sex_impossible", "Diagnoses fit the person's sex", "diagnoses are of the other sex",
             "Sex may be coded the other way round, people mislinked, or the code system declared"
             " wrongly. Such diagnoses stay as history and are never scored.",
             tolerance="max_implausible"),
        Rule("absurd_values", "Measurements are plausible",
             "readings are absurd, or in a unit that is not known",
             "They may lack their unit, or [measurements] may name the wrong code. Such readings"
             " are left out.", tolerance="max_absurd"),
        Rule("token_keys", "Tokens are first occurrences", "found", OUR_FAULT),
        ROWS_ADD_UP,
    ),
    "splits": (
        Rule("window_within_data", "The window ends within the data",
             "days of the outcome window lie past the end of the data",
             "Under [cohort], choose an earlier cutoff, or a shorter gap or window; or set data_end"
             " if the data are complete to a later day."),
        Rule("disjoint_people", "Nobody is in two splits", "people are in two splits", OUR_FAULT),
        Rule("past_cutoff", "Nothing lies past the cut-off", "rows lie past the cut-off", OUR_FAULT),
        Rule("empty_gap", "The gap is empty", "rows lie in the gap", OUR_FAULT),
        ROWS_ADD_UP,
    ),
    "vocabulary": (
        Rule("enough_cases", "There are enough cases to train", "of what training needs",
             "Cases are first diagnoses within follow-up, after the washout and up to the cut-off."
             " Use more people or, under [cohort], a later cutoff or a lower min_cases. This site"
             " can still validate a bundle that was trained elsewhere.", at_least=1),
    ),
    "outcomes": (
        Rule("window_has_records", "Diagnoses go on through the window",
             "days of the outcome window have next to no diagnoses",
             "Risks would look too high. data_end under [cohort] is later than the records go;"
             " set it to that day, or leave it out."),
    ),
    "drift": (
        Rule("vanished_people", "People stay", "people of the last good extract are missing",
             f"The table of people may be cut short, or from another population. {IF_MEANT}",
             tolerance="max_vanished"),
        Rule("rekeyed_people", "People keep their ids",
             "people have another id now, or their id has another sex or year of birth",
             "The ids were probably drawn anew. Ask for the old ones: with new ids, people change"
             " splits, and those who were erased return.", tolerance="max_vanished"),
        Rule("shrunk_tables", "No table is cut short", "rows of the last good extract are missing",
             f"The export or the copy may have stopped early. {IF_MEANT}", tolerance="max_shrinkage"),
        Rule("shrunk_follow_up", "Follow-up stays", "years of follow-up are missing",
             f"The table of periods may be missing or cut short. {IF_MEANT}",
             tolerance="max_shrinkage"),
        Rule("vanished_years", "No year vanishes", "rows of a year are missing",
             f"The export may cover other dates than the last one did. {IF_MEANT}",
             tolerance="max_revision"),
        Rule("recoded_past", "Past diagnoses keep their code system",
             "past diagnoses are in another code system",
             f"The export or its vocabulary may have changed. {IF_MEANT}", tolerance="max_revision"),
        Rule("revised_incidence", "Past incidence stays", "past first diagnoses came or went",
             f"These codes may have been mapped or filtered anew. {IF_MEANT}",
             tolerance="max_revision"),
        Rule("revised_readings", "Past measurements and vectors stay",
             "of those compared have other numbers now, or are gone",
             f"Their unit, code or encoder may have changed. {IF_MEANT}", tolerance="max_revision"),
        Rule("stalled_tables", "Every table goes on", "of the rows that it usually gains are missing",
             f"This table may be from an earlier delivery, or lack its end. {IF_MEANT}",
             tolerance="max_jump"),
        Rule("recoded_new", "New diagnoses keep the code system",
             "new diagnoses are in another code system than the month before",
             f"Check that [codes] suits the new system. {IF_MEANT}", tolerance="max_jump"),
        Rule("jumped_incidence", "Incidence does not jump",
             "first diagnoses of the new months are beyond the usual, or missing",
             f"It may be a change in coding, or a real outbreak. {IF_MEANT}", tolerance="max_jump"),
    ),
    "bundle": (
        Rule("finite_weights", "Weights are finite", "weights are not finite", OUR_FAULT),
        Rule("small_counts", "No small count is published", "counts are under 5", OUR_FAULT),
    ),
}  # fmt: skip
