"""The same simulated lives give the same tokens and ages through every source and container."""

import gzip
import shutil
import zipfile
from itertools import groupby

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pyreadstat
import pytest
from adbc_driver_postgresql import dbapi
from deltalake import DeltaTable, write_deltalake

import castalia
from etl.simulator import NORTH, WRITERS, simulate
from etl.simulator.writing import open_records, write_tables
from pipelines.build import Build
from pipelines.site import load_site
from pipelines.workspace import Workspace
from tests import oracle, postgres
from tests.conftest import THOROUGH, command, missing
from tests.drawn import Site

RECORDS = simulate(NORTH, 400, seed=5)
CANNOT_SAY = {
    "pcornet": ("alcohol",),
    "danish": ("alcohol", "bmi", "smoking"),
    "tables": ("alcohol", "smoking"),
}
TABLES = {
    "people": {"table": "folk", "id": "Person No", "sex": "sex", "birth": "born", "death": "died"},
    "diagnoses": {"table": "codes", "id": "Person No", "code": "code", "system_column": "version",
                  "date": "discharge", "join": {"table": "stays", "on": "visit"}},
    "measurements": {"table": "weights", "id": "Person No", "date": "day",
                     "values": {"bmi": "LOINC/39156-5"}},
}  # fmt: skip


def write_plain(records, folder, ending):
    queries = {
        "folk": """SELECT id AS "Person No", IF(male, 'Male', 'Female') AS sex,
            birth AS born,
            death AS died FROM people""",
        "stays": 'SELECT id AS visit, person AS "Person No", discharge FROM visits',
        "codes": "SELECT visit, american AS code, 'ICD-' || system AS version FROM diagnoses",
        "weights": """SELECT person AS "Person No", start AS day, value AS bmi FROM readings
            WHERE item = 'bmi'""",
    }
    write_tables(open_records(records), queries, folder, ending)


def truth(source="omop"):
    """Straight from the simulated records."""
    people, visits, found = RECORDS.people.to_pylist(), RECORDS.visits.to_pylist(), {}
    for row in RECORDS.diagnoses.to_pylist():
        found.setdefault((row["person"], row["category"]), []).append(visits[row["visit"]]["end"])
    tokens = {(person, min(days), token) for (person, token), days in found.items()}
    ranks, cuts = {}, {"bmi": (22, 28), "alcohol": (2, 7), "smoking": (0, 1)}
    for row in RECORDS.readings.to_pylist():
        day, key = visits[row["visit"]]["start"], (row["person"], row["item"])
        if row["item"] != "bmi" or day >= oracle.plus(people[row["person"]]["birth"], "18y"):
            ranks.setdefault(key, {}).setdefault(day, []).append(
                sum(row["value"] > cut for cut in cuts[row["item"]])
            )
    for (person, item), days in ranks.items():
        levels = [(day, ["low", "mid", "high"][max(days[day])]) for day in sorted(days)]
        changes = (next(run) for _, run in groupby(levels, lambda row: row[1]))
        tokens |= {(person, day, f"{item}_{level}") for day, level in changes}
    for number, person in enumerate(people):
        tokens.add((number, person["birth"], "sex_male" if person["male"] else "sex_female"))
        tokens |= {(number, person["death"], "death")} if person["death"] else set()
    kept = (row for row in tokens if not row[2].startswith(CANNOT_SAY.get(source, ())))
    return {
        (person + 1, (day - people[person]["birth"]).days, token) for person, day, token in kept
    }


def found(site, table="tokens"):
    return {(int(row["person"]), row["age_days"], row["token"]) for row in site.table(table)}


def written(site, source, ending="csv"):
    (WRITERS | {"tables": write_plain})[source](RECORDS, site.extract, ending)
    return site.set(source=source, gates={}, **({"tables": TABLES} if source == "tables" else {}))


def take(site):
    """Each table, taken out of the extract."""
    for file in sorted(site.extract.iterdir()):
        table = pq.read_table(file)
        file.unlink()
        yield file.stem, table


def as_csv(site, source, request):
    written(site, source)


def as_gzip(site, source, request):
    for file in list(written(site, source).extract.iterdir()):
        file.with_suffix(".csv.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()


def as_one_zip(site, source, request):
    shutil.make_archive(written(site, source).folder / "delivery", "zip", site.folder, "extract")
    site.set(path="delivery.zip")


def as_zips(site, source, request):
    for file in list(written(site, source).extract.iterdir()):
        with zipfile.ZipFile(file.with_suffix(".csv.zip"), "w") as archive:
            archive.write(file, file.name)
        file.unlink()


def as_parquet(site, source, request):
    written(site, source, "parquet")


def partitioning(table):
    return [
        name
        for name in table.column_names
        if name.lower() in ("gender_concept_id", "sex", "sex_cd", "koen")
    ]


def as_hive(site, source, request):
    for name, table in take(written(site, source, "parquet")):
        pq.write_to_dataset(table, site.extract / name, partitioning(table) or None)


def as_delta(site, source, request):
    for name, table in take(written(site, source, "parquet")):
        for mode in ("append", "overwrite"):  # the first version's files stay behind
            write_deltalake(
                site.extract / name, table, mode=mode, partition_by=partitioning(table) or None
            )
        assert DeltaTable(site.extract / name).version() == 1


def as_sas(site, source, request):
    for name, table in take(written(site, source, "parquet")):
        frame = table.rename_columns([c.replace(" ", "_") for c in table.column_names]).to_pandas()
        pyreadstat.write_sas7bdat(frame, site.extract / f"{name}.sas7bdat")


def as_duckdb(site, source, request):
    with duckdb.connect(site.folder / "warehouse.duckdb") as db:
        db.execute("CREATE SCHEMA cdm")
        for name, table in take(written(site, source, "parquet")):
            db.from_arrow(table).create(f"cdm.{name}")
    site.set(path="warehouse.duckdb")


def as_postgres(site, source, request):
    url, schema = request.getfixturevalue("database"), site.folder.parent.name[-40:].lower()
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE SCHEMA {schema}")
        for name, table in take(written(site, source, "parquet")):
            cursor.adbc_ingest(name, table, db_schema_name=schema)
    site.set(path=url, schema=schema)


@pytest.fixture(scope="module")
def database():
    if not postgres.programs():
        missing("PostgreSQL's server is not installed")
    with postgres.server() as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PGPASSWORD", postgres.PASSWORD)
        yield url


CONTAINERS = [
    as_csv,
    as_gzip,
    as_one_zip,
    as_zips,
    as_parquet,
    as_hive,
    as_delta,
    as_sas,
    as_duckdb,
    as_postgres,
]


@pytest.mark.parametrize(
    ("source", "container"),
    [
        (source, container)
        for i, source in enumerate([*WRITERS, "tables"])
        for j, container in enumerate(CONTAINERS)
        if THOROUGH or (i + j) % 3 == 0  # each source and each container still has its turn
    ],
)
def test_every_source_in_every_container(site, request, source, container):
    container(site, source, request)
    assert found(site) == truth(source)
    if source == "danish":  # a sample goes through each container too
        castalia.check(site.file, workspace=site.workspace)


@pytest.mark.parametrize("source", ["pcornet", "danish"])
def test_follow_up_is_the_same_where_a_source_has_it(site, tmp_path, source):
    def spells(site):
        return {
            (int(r["person"]), r["first_day"], min(r["last_day"], closes))
            for r in site.table("follow_up")
        }

    closes = np.datetime64(NORTH.closes).item()
    options = {"danish": {"since": NORTH.opens}} if source == "danish" else {}
    assert spells(written(site, source).set(**options)) == spells(
        written(Site(tmp_path / "omop"), "omop")
    )


@pytest.mark.parametrize("zipped", [False, True])
def test_out_and_in_again_as_meds_and_as_delphi_files(site, tmp_path, zipped):
    written(site, "omop")
    for what in ("meds", "delphi-bin"):
        out = castalia.export(site.file, what, tmp_path / what, workspace=site.workspace)
        path = shutil.make_archive(out, "zip", out) if zipped else out
        again = Site(tmp_path / f"from-{what}").set(source=what, path=path, gates={})
        assert found(again) == (
            truth() if what == "meds" else found(site, "train") | found(site, "validation")
        )
        if what == "meds":
            assert found(again, "outcomes") == found(site, "outcomes") != set()


def test_a_live_database_is_read_in_one_snapshot(site, request):
    as_postgres(site, "omop", request)
    build = Build(Workspace(site.workspace), load_site(site.file))
    with (
        dbapi.connect(site.settings["path"], autocommit=True) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute(f"DELETE FROM {site.settings['schema']}.death")
    deaths = [row for row in build.make("events").summary.counts["rows"] if row["kind"] == "death"]
    assert sum(row["rows"] for row in deaths) == sum(token == "death" for *_, token in truth()) > 0
    assert found(site) == {
        row for row in truth() if row[2] != "death"
    }  # the next build sees the change


def test_a_change_shows_in_a_table_with_a_column_named_t(site, request):
    as_postgres(site, "omop", request)
    death, fingerprints = f"{site.settings['schema']}.death", set()
    for change in (f"ALTER TABLE {death} ADD t int", f"UPDATE {death} SET death_date = NULL"):
        with dbapi.connect(site.settings["path"], autocommit=True) as connection:
            connection.execute(change).close()
        build = Build(Workspace(site.workspace), load_site(site.file))
        fingerprints.add(build.fingerprint)
        build.extract.close()
    assert len(fingerprints) == 2


def test_a_password_appears_in_no_output(site, request):
    as_postgres(site, "omop", request)
    url, arguments = site.settings["path"], [site.file, "--workspace", site.workspace]
    runs = [
        command("build", *arguments),
        command("build", *arguments, env={"PGPASSWORD": postgres.PASSWORD + "x"}),
    ]
    site.set(path=url.replace("@", f":{postgres.PASSWORD}@"))
    runs.append(command("build", *arguments))
    assert [run.returncode for run in runs] == [0, 2, 2]
    assert all("PGPASSWORD" in run.stderr for run in runs[1:])
    stored = [file.read_bytes() for file in site.workspace.rglob("*") if file.is_file()]
    assert not any(
        postgres.PASSWORD.encode() in text
        for text in stored + [(r.stdout + r.stderr).encode() for r in runs]
    )
