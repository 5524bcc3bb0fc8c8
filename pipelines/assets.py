"""The asset graph, partitioned by site. The work itself is in plain functions."""

from pathlib import Path
from typing import Any

import dagster as dg

from etl.duration import Duration
from model.presets import Choice
from pipelines import configs, prediction, sampling, training
from pipelines.outputs import VALIDATION, check_folder
from pipelines.refresh.arrival import await_delivery
from pipelines.refresh.drift import demand_sound_delivery, drift_verdict
from pipelines.refresh.round import Round
from pipelines.reports.data import write_data_report
from pipelines.resources import LAST_BUNDLE, SITES, Castalia
from pipelines.site import load_site
from pipelines.vocabulary import site_vocabulary
from pipelines.workspace import write_json

Context = dg.AssetExecutionContext


def _written(folder: Path, **facts: Any) -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata={"folder": dg.MetadataValue.path(folder), **facts})


def _stage(name: str, context: Context, castalia: Castalia) -> dg.MaterializeResult:
    build = castalia.build(context.partition_key)
    folder = dg.MetadataValue.path(build.make(name).data)
    return dg.MaterializeResult(
        metadata={"folder": folder}, data_version=dg.DataVersion(build.keys[name])
    )


@dg.asset(partitions_def=SITES)
def events(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """The extract as a MEDS dataset."""
    if context.job_name == "refresh":  # it may have queued while the next delivery began
        await_delivery(load_site(castalia.file_of(context.partition_key)))
    return _stage("events", context, castalia)


@dg.asset(partitions_def=SITES, deps=[events])
def tokens(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """First-occurrence tokens, subjects and follow-up, as Delta tables."""
    return _stage("tokens", context, castalia)


@dg.asset(partitions_def=SITES, deps=[tokens])
def splits(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """Train, validation and longitudinal histories, and the outcomes, as Delta tables."""
    return _stage("splits", context, castalia)


@dg.asset(partitions_def=SITES, deps=[splits])
def data_report(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """The report on a build that passed its gates, which also becomes the site's current one."""
    build = castalia.build(context.partition_key)
    build.demand("splits")
    report = write_data_report(build, "splits")
    build.make_current()
    return dg.MaterializeResult(metadata={"report": dg.MetadataValue.path(report)})


@dg.asset(partitions_def=SITES, deps=[splits])
def vocabulary(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """The diseases with enough training cases."""
    build = castalia.build(context.partition_key)
    build.demand("splits")
    return dg.MaterializeResult(metadata={"tokens": len(site_vocabulary(build).tokens)})


@dg.asset(partitions_def=SITES, deps=[splits])
def outcomes(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """What happened in the window: the table that a model is scored against."""
    build = castalia.build(context.partition_key)
    build.demand("splits")
    return _written(build["splits"].data / "outcomes")


@dg.asset(partitions_def=SITES, deps=[vocabulary])
def bundle(context: Context, config: configs.Training, castalia: Castalia) -> dg.MaterializeResult:
    """A trained model, frozen."""
    build = castalia.build(context.partition_key)
    out = Path(config.out or build.folder / "bundle")
    choice = Choice(config.preset, config.seed, config.layers, config.width)
    trained = training.train(
        demand_sound_delivery(build), out, choice, config.minutes, config.steps
    )
    write_json(build.folder / LAST_BUNDLE, {"folder": out.resolve()})
    return _written(out, **trained.origin["training"])


@dg.asset(partitions_def=SITES, deps=[outcomes, bundle])
def validation_report(
    context: Context, config: configs.Validation, castalia: Castalia
) -> dg.MaterializeResult:
    """How a frozen bundle does on this site."""
    from pipelines.validation.folder import write_validation

    build = castalia.build(context.partition_key)
    out, frozen = Path(config.out or build.folder / "validation"), castalia.frozen(build)
    check_folder(out, VALIDATION)
    home, recalibrated = (
        Path(path) if path else None for path in (config.home, config.recalibrate)
    )
    summary = write_validation(build, frozen, out, home, recalibrated)
    return _written(out, verdict=summary["verdict"])


@dg.asset(partitions_def=SITES, deps=[tokens, bundle])
def predictions(
    context: Context, config: configs.Prediction, castalia: Castalia
) -> dg.MaterializeResult:
    """Each person's risks. These stay on site."""
    build = castalia.build(context.partition_key)
    out = Path(config.out or build.folder / "predictions.parquet")
    people, notes = prediction.predict_site(build, castalia.frozen(build), config, out)
    file, said = dg.MetadataValue.path(out), dg.MetadataValue.json(notes)
    return dg.MaterializeResult(metadata={"file": file, "people": people, "notes": said})


@dg.asset(partitions_def=SITES, deps=[tokens, bundle])
def samples(context: Context, config: configs.Sampling, castalia: Castalia) -> dg.MaterializeResult:
    """Sampled futures of the site's people, as MEDS. These stay on site."""
    build = castalia.build(context.partition_key)
    out = Path(config.out or build.folder / "samples")
    counts = sampling.sample_site(build, castalia.frozen(build), config, out)
    return _written(out, **counts)


@dg.asset(partitions_def=SITES, deps=[tokens, bundle])
def burden_report(
    context: Context, config: configs.Burden, castalia: Castalia
) -> dg.MaterializeResult:
    """Projected cases and years lived with each disease."""
    from pipelines.analyses.burden import write_burden

    build = castalia.build(context.partition_key)
    out, frozen = Path(config.out or build.folder / "burden"), castalia.frozen(build)
    write_burden(build, frozen, config.years, config.by, config.futures, config.seed, out)
    return _written(out)


@dg.asset(partitions_def=SITES, deps=[vocabulary, outcomes])
def study_report(
    context: Context, config: configs.Studying, castalia: Castalia
) -> dg.MaterializeResult:
    """Several models, trained on the site and compared."""
    from pipelines.analyses.studies import write_study

    build = castalia.build(context.partition_key)
    out = Path(config.out or build.folder / f"study-{config.what}")
    choice = Choice(config.preset, config.seed)
    write_study(demand_sound_delivery(build), config.what, choice, config.minutes, out)
    return _written(out)


@dg.asset(partitions_def=SITES, deps=[events])
def forecast_report(
    context: Context, config: configs.Forecasting, castalia: Castalia
) -> dg.MaterializeResult:
    """How well a language model, and simpler ones, forecast a measurement."""
    from pipelines.forecast.report import write_forecast

    build = castalia.build(context.partition_key)
    out, lead = Path(config.out or build.folder / "forecast"), Duration.parse(config.lead)
    write_forecast(build, config.code, lead, config.model, config.minutes, config.seed, out)
    return _written(out)


@dg.asset(partitions_def=SITES, deps=[tokens])
def drift(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """How the extract differs from the last good one."""
    current = Round(castalia.build(context.partition_key))
    compared = drift_verdict(current.build, current.ledger) is not None
    return dg.MaterializeResult(metadata={"compared": compared})


@dg.asset(partitions_def=SITES, deps=[drift, vocabulary, outcomes])
def candidate(
    context: Context, config: configs.Retraining, castalia: Castalia
) -> dg.MaterializeResult:
    """A numbered model, trained on a delivery that passed every gate."""
    model = Round(castalia.build(context.partition_key)).train(config.minutes)
    return dg.MaterializeResult(metadata={"model": model})


@dg.asset(partitions_def=SITES, deps=[candidate])
def promotion(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """The candidate becomes the current model if it is no worse."""
    decision = Round(castalia.build(context.partition_key)).decide()
    return dg.MaterializeResult(metadata=decision.model_dump(include={"action", "model", "reason"}))


@dg.asset(partitions_def=SITES, deps=[promotion])
def external_validations(context: Context, castalia: Castalia) -> dg.MaterializeResult:
    """How the current model does on every other site."""
    verdicts = Round(castalia.build(context.partition_key)).validate_elsewhere()
    return dg.MaterializeResult(metadata={"verdicts": verdicts})


ASSETS = [
    events,
    tokens,
    splits,
    data_report,
    vocabulary,
    outcomes,
    bundle,
    validation_report,
    predictions,
    samples,
    burden_report,
    study_report,
    forecast_report,
    drift,
    candidate,
    promotion,
    external_validations,
]
