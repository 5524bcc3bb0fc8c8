"""The [tables] part of a site file: which tables there are, and what their columns mean."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, Strict, model_validator

from etl.extract.table import column_name
from etl.settings import Settings, SitePath, as_list

Column = Annotated[str, AfterValidator(column_name)]
Columns = Annotated[tuple[Column, ...], BeforeValidator(as_list)]
When = Annotated[datetime.date, Strict()] | Column  # a column, or one date for every row
type Values = tuple[str | int, ...]


class Join(Settings):
    table: str
    on: Annotated[Columns, Field(min_length=1)]


class Described(Settings):
    table: str
    id: Column
    join: Join | None = None
    skip: dict[Column, Values] = Field(default_factory=dict)


class People(Described):
    sex: Column
    female: Values = ("f", "female", "woman")
    male: Values = ("m", "male", "man")
    birth: Column | None = None
    birth_year: Column | None = None
    age: Column | None = None  # in the year that `birth_year` then holds
    birth_month: int | Column | None = None
    birth_day: int | Column | None = None
    death: Column | None = None
    entry: When | None = None
    exit: When | None = None
    repeated: bool = False

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.birth) == bool(self.birth_year):
            raise ValueError("name either birth or birth_year")
        if self.exit and not self.entry:
            raise ValueError("exit needs entry")
        return self


class Diagnoses(Described):
    code: Columns = ()
    date: Column | None = None
    dates: dict[Column, str] = Field(default_factory=dict)  # a column of dates for each code
    fields: SitePath | None = None  # UK Biobank's list of fields, in place of `dates`
    not_dates: tuple[datetime.date, ...] = ()
    system: Literal["icd10", "icd9cm", "icd8", "snomed"] | None = None
    system_column: Column | None = None
    visit: Column | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.code and self.date) == bool(self.dates or self.fields):
            raise ValueError("name either code and date, or dates, or fields")
        return self


class Measurements(Described):
    date: Column
    code: Column | None = None
    value: Column | None = None
    unit: Column | None = None
    values: dict[Column, str] = Field(default_factory=dict)  # a column of numbers for each code

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.code and self.value) == bool(self.values):
            raise ValueError("name either code and value, or values")
        return self


class Periods(Described):
    start: When
    end: When | None = None


class Deaths(Described):
    date: Column


class Options(Settings):
    people: People
    diagnoses: Annotated[tuple[Diagnoses, ...], BeforeValidator(as_list), Field(min_length=1)]
    measurements: Annotated[tuple[Measurements, ...], BeforeValidator(as_list)] = ()
    periods: Annotated[tuple[Periods, ...], BeforeValidator(as_list)] = ()
    deaths: Annotated[tuple[Deaths, ...], BeforeValidator(as_list)] = ()
