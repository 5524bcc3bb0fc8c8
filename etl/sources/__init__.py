"""One module for each kind of extract."""

from etl.sources import omop
from etl.sources.base import Source

SOURCES: dict[str, Source] = {"omop": Source(omop.find, omop.read)}
