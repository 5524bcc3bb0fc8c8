"""The names of diseases, embedded for a bundle."""

from pathlib import Path

import numpy as np

from etl import icd
from etl.text import TextEncoder
from model.names import Names
from pipelines import progress


def embed_names(model: str | Path) -> Names:
    """Of every category, so that a site without the text model can still ask for any code."""
    titles = {token: title for token, title in icd.titles().items() if title}
    with progress.step("embedding the names of diseases"):
        encoder = TextEncoder(model)
        vectors = encoder(list(titles.values())).astype(np.float16)
    name = model.name if isinstance(model, Path) else model
    return Names(name, encoder.fingerprint, list(titles), vectors)
