"""A simulated hospital's monthly OMOP deliveries, with the untidiness of real ones."""

import shutil
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import duckdb
from dateutil.relativedelta import relativedelta

from etl.simulator import NORTH, simulate, write_omop

FIRST_MONTH = date(2022, 12, 1)
DATED = {
    "condition_occurrence": "condition_start_date",
    "visit_occurrence": "visit_start_date",
    "measurement": "measurement_date",
    "observation": "observation_date",
}


class Hospital:
    """People join and leave, a tenth of the rows come up to two months late, and a few are taken back."""

    def __init__(self, world: Path, people: int, seed: int) -> None:
        self.world = world
        if not world.exists():
            write_omop(simulate(NORTH, people, seed), world, "parquet")

    def deliver(self, month: int, folder: Path, spoil: Mapping[str, str] | None = None) -> None:
        """Up to the end of that month, from 0 to 24. `spoil` gives tables a query of `sound`."""
        end = f"DATE '{FIRST_MONTH + relativedelta(months=month, day=31)}'"
        db = duckdb.connect()
        for file in self.world.iterdir():
            db.read_parquet(str(file)).create_view(file.stem)
        entered = f"(FROM observation_period WHERE observation_period_start_date <= {end})"
        queries = {
            "concept": "FROM concept",
            "person": f"FROM person SEMI JOIN {entered} USING (person_id)",
            "death": f"FROM death WHERE death_date <= {end} - 20",
            "observation_period": f"""SELECT * REPLACE (least(observation_period_end_date, {end})
                AS observation_period_end_date) FROM {entered}""",
        }
        for table, day in DATED.items():
            lot = f"({table}_id * 7919 % 10000)"
            queries[table] = f"""FROM {table} WHERE {lot} >= 2 * {month}
                AND {day} + CAST(IF({lot} >= 9000, {lot} % 60, 0) AS INTEGER) <= {end}"""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for table, query in queries.items():
            db.execute(f"CREATE OR REPLACE VIEW sound AS {query}")
            rows = db.sql((spoil or {}).get(table, "FROM sound").replace("$end", end))
            rows.write_csv(str(folder / f"{table}.csv"))
