"""A bundle's risks beside their labels, as meds-evaluation reads them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from etl.exports import write_labels
from model.bundle import Bundle
from model.risk import in_batches, model_risks
from pipelines.build import Build
from pipelines.validation.people import home_salts, scored_cohort


def write_predictions(build: Build, bundle: Bundle, folder: Path) -> None:
    """A file for each outcome that both the labels and the bundle have, on those who are scored."""
    with build.reading("outcomes") as engine:
        cohort, _ = scored_cohort(engine, bundle, home_salts(build, bundle))
        write_labels(engine, folder, "subject_id IN (SELECT subject_id FROM scored)")
    outcomes = bundle.vocabulary.learnt_places
    shape = len(bundle.vocabulary.outcomes), max(1, len(cohort))
    risks = np.memmap(spill := folder / "risks", np.float32, "w+", shape=shape)
    in_batches(
        model_risks,
        bundle.network,
        cohort.history,
        cohort.age,
        cohort.start,
        cohort.end,
        out=risks.T,
    )
    for file in list(folder.glob("*.parquet")):
        if file.stem not in outcomes:
            file.unlink()
            continue
        labels = pq.read_table(file)
        own = risks[
            outcomes[file.stem], cohort.history.subject_ids.searchsorted(labels["subject_id"])
        ]
        labels = labels.append_column("predicted_boolean_value", pa.array(own >= 0.5))
        pq.write_table(labels.append_column("predicted_boolean_probability", pa.array(own)), file)
    spill.unlink()
