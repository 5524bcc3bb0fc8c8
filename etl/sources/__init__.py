"""One module for each kind of extract."""

from etl.sources import danish, delphi, i2b2, meds, omop, pcornet, tables
from etl.sources.base import Source

SOURCES: dict[str, Source] = {
    "omop": omop.SOURCE,
    "i2b2": i2b2.SOURCE,
    "pcornet": pcornet.SOURCE,
    "danish": danish.SOURCE,
    "meds": meds.SOURCE,
    "delphi-bin": delphi.SOURCE,
    "tables": tables.SOURCE,
}
