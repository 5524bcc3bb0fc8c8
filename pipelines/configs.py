"""What a run may say to each asset: the options of its command."""

import dagster as dg
from pydantic import Field

LANGUAGE_MODEL = "distilbert/distilgpt2"
SEED = Field(0, ge=0, lt=2**31)
ANY_POSITIVE = Field(None, gt=0)


class Output(dg.Config):
    out: str | None = None  # else in the site's folder of the workspace


class Training(Output):
    preset: str = "default"
    minutes: float | None = ANY_POSITIVE
    steps: int | None = ANY_POSITIVE
    seed: int = SEED
    layers: int | None = None
    width: int | None = None


class Validation(Output):
    home: str | None = None  # the bundle's validation folder from its own site
    recalibrate: str | None = None  # where to write a recalibrated bundle


class Prediction(Output):
    at: str | None = None  # else the end of the data
    horizon: str = "1y"
    ask: list[str] = []  # noqa: RUF012
    text_model: str | None = None  # else the site file's, else the bundle's
    futures: int | None = ANY_POSITIVE  # to answer by simulation
    seed: int = SEED


class Sampling(Output):
    at: str | None = None
    age: int | None = None  # without either, from the end of the data
    horizon: str | None = None
    until_age: float | None = None
    people: int | None = ANY_POSITIVE  # so many, drawn at random; else everyone
    futures: int = Field(1, gt=0)
    seed: int = SEED


class Burden(Output):
    years: int = 10
    by: str = "sex"
    futures: int = 10
    seed: int = SEED


class Studying(Output):
    what: str
    preset: str = "default"
    minutes: float | None = ANY_POSITIVE
    seed: int = SEED


class Forecasting(Output):
    code: str
    lead: str = "1y"
    minutes: float = Field(10, gt=0)
    model: str = LANGUAGE_MODEL
    seed: int = SEED


class Retraining(dg.Config):
    minutes: float | None = ANY_POSITIVE  # else the site file's
