"""The Danish registers, as Statistics Denmark and the Health Data Authority spell them."""

from etl.extract import Reader
from etl.settings import Day, Settings
from etl.sources.base import Queries, Source
from etl.sources.danish import hospitals, persons


class Options(Settings):
    since: Day | None = None  # when the hospital tables begin; else found from their contacts


def read(reader: Reader) -> Queries:
    contacts_and_diagnoses = hospitals.read(reader)
    since = reader.site.options.since or hospitals.first_full_year(reader.engine)
    table, everyone, lives, causes = persons.read(reader, since)
    reader.absent.clear()  # no project holds every spelling of every register
    return Queries(table, everyone, lives, [*contacts_and_diagnoses, causes])


SOURCE = Source(
    lambda _: [*persons.TABLES, *hospitals.TABLES],
    read,
    [persons.BEF, persons.CPR],
    Options,
    exclude_types=("H", "+", "M", "C"),  # referral, add-on, provisional, complication
    exclude_statuses=("suspected", "ruled out", "retracted"),
)
