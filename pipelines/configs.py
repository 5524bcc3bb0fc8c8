"""What a run may say to each asset: the options of its command."""

import dagster as dg

LANGUAGE_MODEL = "distilbert/distilgpt2"


class Output(dg.Config):
    out: str | None = None  # else in the site's folder of the workspace


class Training(Output):
    preset: str = "default"
    minutes: float | None = None
    steps: int | None = None
    seed: int = 0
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
    futures: int | None = None  # to answer by simulation
    seed: int = 0


class Sampling(Output):
    at: str | None = None
    age: int | None = None  # without either, from the end of the data
    horizon: str | None = None
    until_age: float | None = None
    people: int | None = None  # so many, drawn at random; else everyone
    futures: int = 1
    seed: int = 0


class Burden(Output):
    years: int = 10
    by: str = "sex"
    futures: int = 10
    seed: int = 0


class Studying(Output):
    what: str
    preset: str = "default"
    minutes: float | None = None
    seed: int = 0


class Forecasting(Output):
    code: str
    lead: str = "1y"
    minutes: float = 10
    model: str = LANGUAGE_MODEL
    seed: int = 0


class Retraining(dg.Config):
    minutes: float | None = None  # else the site file's
