"""The parts of a site file that say how its records become events, tokens and splits."""

import re
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    Strict,
    StringConstraints,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from etl.duration import Duration, DurationSetting

YEAR = Duration(months=12)
CATALOG = "catalog://"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# OMOP type concepts: claim, EHR billing record, facility, inpatient, outpatient and professional
# claims, and the claim header and detail types that these replaced in 2020.
BILLING_TYPES = (
    32019, 32810, 32812, 32821, 32844, 32845, 32846, 32853, 32854, 32855, 32859, 32860, 32861, 32871,
    32872, 32873, *chain(range(38000183, 38000245), range(38000248, 38000275)),
)  # fmt: skip


def _beside_site_file(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or {}).get("folder", Path()) / path.expanduser()).resolve()


def _location(written: Any, info: ValidationInfo) -> Path | str:
    if not isinstance(written, str | Path):
        raise ValueError("it must be a path or a database url")
    if "://" not in str(written):
        return _beside_site_file(Path(written), info)
    if not re.match(f"postgres(ql)?://|{CATALOG}.", str(written)):
        raise ValueError(f"the only urls that can be read start with postgresql:// or {CATALOG}")
    if re.search(r"://[^@]*:.*@|password=", str(written), re.I):
        raise ValueError("a password must not be in the url: put it in PGPASSWORD or ~/.pgpass")
    return written


def _folder_or_name(written: Any, info: ValidationInfo) -> Path | str:
    folder = _beside_site_file(Path(str(written)), info)
    return folder if folder.is_dir() else str(written)


def is_catalog(location: Path | str | None) -> bool:
    return isinstance(location, str) and location.startswith(CATALOG)


def _spark_url(url: str) -> str:
    if not re.match(r"local(\[.+\])?$|yarn$|(spark|k8s|sc)://.", url):
        raise ValueError("write a master, as in spark://host:7077, or Spark Connect's sc://host")
    if "token=" in url.lower():
        raise ValueError(
            "a token must not be in the url: put it in SPARK_CONNECT_AUTHENTICATE_TOKEN"
        )
    return url


def _size(text: str) -> str:
    if not re.fullmatch(r"\d+(\.\d+)?[MG]B", size := text.upper().replace(" ", "")):
        raise ValueError('write it like "8GB" or "500MB"')
    return size


def _flattened(settings: Any) -> Any:
    """TOML reads spark.sql.x, unless it is quoted, as tables within tables."""
    if not isinstance(settings, dict):
        return settings
    flat: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": text for inner, text in _flattened(value).items()}
        else:
            flat[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,30}", text):
        raise ValueError("write a short name in lower case: a letter, then letters, digits or _")
    return text


def _rising(cuts: tuple[float, float]) -> tuple[float, float]:
    if cuts[0] >= cuts[1]:
        raise ValueError("the first number must be below the second")
    return cuts


def _not_empty(duration: Duration) -> Duration:
    if not duration:
        raise ValueError("it must be at least a day long")
    return duration


SitePath = Annotated[Path, AfterValidator(_beside_site_file)]
Location = Annotated[Path | str, PlainValidator(_location)]  # text only for a url
CutPoints = Annotated[tuple[float, float], AfterValidator(_rising)]
Day = Annotated[date, Field(ge=date(1800, 1, 1), le=date(2500, 1, 1))]
type Concepts = tuple[int | str, ...]  # OMOP concept ids, or event codes such as "LOINC/39156-5"
Name = Annotated[str, AfterValidator(_name)]
CategoryRange = Annotated[str, StringConstraints(pattern=r"^[A-Z]\d\d(-[A-Z]\d\d)?$")]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Reading(Settings):
    """Where the extract is and how its files are written."""

    source: str
    path: Location
    schemas: Annotated[tuple[str, ...], BeforeValidator(as_list)] = Field((), alias="schema")
    vocabulary: Location | None = None
    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8"
    date_order: Literal["dmy", "mdy"] | None = None
    two_digit_years_from: int | None = Field(None, ge=1800, le=2200)
    day_numbers: Literal["sas", "excel"] | None = None
    options: Any = Settings()  # the source's own


class Codes(Settings):
    """How this site's codes are understood."""

    source_values: Literal["icd10", "icd9cm", "mixed"] | None = None
    map: Annotated[tuple[SitePath, ...], BeforeValidator(as_list)] = ()
    short_icd9: Annotated[bool, Strict()] = False
    icd8_map: SitePath | None = None
    exclude_types: tuple[int | str, ...] | None = None  # else the source's own
    exclude_statuses: tuple[int | str, ...] | None = None
    dating: Literal["end", "start"] = "end"
    billing_types: tuple[int, ...] = BILLING_TYPES


class Lifestyle(Settings):
    """Where this site records body size, smoking and drinking."""

    bmi: Concepts = (3038553, "LOINC/39156-5", "BMI (kg/m2)", "LOCAL/BMI", "LOCAL/bmi")
    weight: Concepts = (3025315, "LOINC/29463-7")
    height: Concepts = (3036277, "LOINC/8302-2")
    alcohol: Concepts = (46235357, "LOINC/75626-2")
    smoking: Concepts = (43054909, "LOINC/72166-2")
    smoking_low: Concepts = (45879404, 45883458, "never smoker", "former smoker")
    smoking_mid: Concepts = (45884037, "current some day smoker")
    smoking_high: Concepts = (45881517, "current every day smoker")


class TokenRules(Settings):
    """What a token means. A bundle carries these, and other sites are tokenised by them."""

    diseases: tuple[CategoryRange, ...] = Field(("A00-Q99",), min_length=1)
    bmi_cuts: CutPoints = (22, 28)
    alcohol_cuts: CutPoints = (2, 7)
    occurrences: Literal["first", "all"] = "first"
    inputs: Annotated[
        tuple[Literal["measurements", "drugs", "procedures", "vectors"], ...],
        BeforeValidator(as_list),
    ] = ()


class VectorTable(Settings):
    """Dated vectors from an outside encoder, or dated notes."""

    table: str | None = None  # of the extract
    file: SitePath | None = None
    id: str
    date: str
    vector: str | None = None  # a column of lists, or a pattern of columns
    text: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.table) == bool(self.file) or bool(self.vector) == bool(self.text):
            raise ValueError("give either `table` or `file`, and either `vector` or `text`")
        return self


class Text(Settings):
    """The model that embeds notes and the names of diseases."""

    model: Annotated[Path | str, PlainValidator(_folder_or_name)] = TEXT_MODEL
    names: Annotated[bool, Strict()] = False


def _entry_or_tokens(after: Any) -> Any:
    token = r"[A-Z][0-9A][0-9A-Z]|[A-Z]\d\d-[A-Z]\d\d|(bmi|smoking|alcohol)_(low|mid|high)"
    listed = (
        isinstance(after, list | tuple)
        and after
        and all(re.fullmatch(token, str(t)) for t in after)
    )
    if not (listed or after == "entry"):
        raise ValueError('write "entry", or a list of tokens such as ["C50", "C60-C63"]')
    return after


class AgeCutoff(Settings):
    age: int = Field(ge=0, le=120)


class EventCutoff(Settings):
    after: Annotated[Literal["entry"] | tuple[str, ...], BeforeValidator(_entry_or_tokens)]
    by: DurationSetting = Duration()


def _kind_of_cutoff(value: Any) -> str | None:
    if isinstance(value, date) or (isinstance(value, str) and value[:4].isdigit()):
        return "[date]"
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return None if keys is None else "[age]" if "age" in keys else "[event]"


Cutoff = Annotated[
    Annotated[Day, Tag("[date]")]
    | Annotated[AgeCutoff, Tag("[age]")]
    | Annotated[EventCutoff, Tag("[event]")],
    Discriminator(
        _kind_of_cutoff,
        custom_error_type="cutoff",
        custom_error_message='write 2020-06-30, { age = 60 } or { after = "entry", by = "1y" }',
    ),
]


class Cohort(Settings):
    """Who counts, and when."""

    data_end: Day | None = None
    cutoff: Cutoff | None = None
    gap: DurationSetting = YEAR
    window: Annotated[DurationSetting, AfterValidator(_not_empty)] = YEAR
    washout: DurationSetting = YEAR
    follow_up: Literal["auto", "periods", "contacts"] = "auto"
    contact_span: Annotated[DurationSetting, AfterValidator(_not_empty)] = Duration(months=24)
    ages: CutPoints | None = None
    include: SitePath | None = None
    exclude: SitePath | None = None
    merged: SitePath | None = None
    salt: str = "castalia"
    min_cases: int = Field(25, ge=5)
    deaths_complete: Annotated[bool, Strict()] = True


class Compute(Settings):
    """What runs a build, and what it may use."""

    name: Literal["duckdb", "spark"] = "duckdb"
    memory: Annotated[str, AfterValidator(_size)] | None = None
    url: Annotated[str, AfterValidator(_spark_url)] | None = None
    jars: SitePath | None = None
    spark: Annotated[dict[str, str], BeforeValidator(_flattened)] = Field(default_factory=dict)


class Site(Reading):
    # The name becomes a folder and a Dagster partition.
    name: Annotated[str, StringConstraints(pattern=r"^\w([\w .-]{0,62}\w)?$")]
    cohort: Cohort = Cohort()
    codes: Codes = Codes()
    lifestyle: Lifestyle = Lifestyle()
    measurements: dict[Name, Annotated[Concepts, BeforeValidator(as_list)]] = Field(
        default_factory=dict
    )
    vectors: dict[Name, VectorTable] = Field(default_factory=dict)
    text: Text = Text()
    tokens: TokenRules = Field(TokenRules(), validate_default=True)
    engine: Compute = Compute()

    @field_validator("vectors")
    @classmethod
    def _has_own_names(cls, vectors: dict[str, VectorTable]) -> dict[str, VectorTable]:
        if taken := vectors.keys() & {"lab", "drug", "procedure"}:
            raise ValueError(f"{min(taken)} is the name of another kind of input")
        return vectors

    @field_validator("tokens")
    @classmethod
    def _reads_its_vectors(cls, rules: TokenRules, info: ValidationInfo) -> TokenRules:
        if info.data.get("vectors") and "vectors" not in rules.inputs:
            return rules.model_copy(update={"inputs": (*rules.inputs, "vectors")})
        return rules

    @property
    def needs_spark(self) -> bool:
        return is_catalog(self.path) or is_catalog(self.vocabulary)

    def on(self, engine: str) -> Self:
        return self.model_copy(update={"engine": self.engine.model_copy(update={"name": engine})})


def named_files(settings: Any) -> list[Path]:
    """Every path among some settings, however nested."""
    if isinstance(settings, Settings):
        settings = vars(settings)
    if isinstance(settings, dict):
        settings = tuple(settings.values())
    if isinstance(settings, tuple):
        return [file for part in settings for file in named_files(part)]
    return [settings] if isinstance(settings, Path) else []
