"""How an extract differs from the last good one, in ways that growth does not explain."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from etl.duration import Duration
from etl.engines import Engine
from etl.sql import days_between, literal
from etl.summary import Row, Summary
from etl.token_kinds import IS_OUTCOME

# Smaller changes than these are corrections or chance, whatever their share.
FEWEST_PEOPLE, FEWEST_CASES, FEWEST_ROWS = 5, 10, 30
LEAST_SURPRISE = 25  # a likelihood-ratio statistic: five standard deviations
STALLED_BELOW = 0.2
LATE_MONTHS = 3  # records of these last months may still be coming in
MOST_NAMED, READINGS_COMPARED = 3, 2000
ALL_DISEASES = "all diseases"
# A code's vocabulary, where that is shaped like a name, and whether the code starts with a digit.
CODE_SYSTEM = r"""coalesce(nullif(regexp_extract(code, '^([A-Za-z][\w|-]{1,19})/', 1), ''), 'other')
    || IF(regexp_matches(code, '^([^/]*/)?\d'), ', in digits', '')"""


@dataclass(frozen=True)
class Stock:
    """Counts by month, which is a number. `known` people are those of the last good extract."""

    data_end: date
    rows: list[Row]  # source_table, system (of a diagnosis), month, known, rows
    onsets: list[Row]  # token, month, known, rows
    years_followed: int

    @property
    def last_month(self) -> int:
        return 12 * self.data_end.year + self.data_end.month - 1


def take_stock(engine: Engine, name: str, data_end: date, old: Stock | None = None) -> Stock:
    """Of the events and tokens that are open: first the `old`, then the `new`."""
    engine.table(f"{name}_people", "SELECT subject_id, sex, birth_date FROM subjects")
    engine.table(f"{name}_readings", _readings(engine, is_old=not old))
    known = "subject_id IN (SELECT subject_id FROM old_people)"
    # The last day of an inferred end can be that of an open period, so a month short of it.
    end = literal(Duration(months=1).before(old.data_end if old else data_end))
    days = days_between("first_day", f"least(last_day, {end})")
    return Stock(
        data_end,
        engine.rows(
            f"""SELECT coalesce(source_table, kind) AS source_table,
                    IF(kind = 'diagnosis', {CODE_SYSTEM}, NULL) AS system, month, known,
                    CAST(sum(counted) AS BIGINT) AS rows
                FROM (SELECT descriptor, {_month("time")} AS month, {known} AS known, count(*) AS counted
                    FROM events WHERE time IS NOT NULL GROUP BY ALL)
                JOIN described USING (descriptor) WHERE kind <> 'birth' GROUP BY ALL"""
        ),
        engine.rows(
            f"""SELECT token, {_month("day")} AS month, {known} AS known, count(*) AS rows
                FROM tokens WHERE {IS_OUTCOME} GROUP BY ALL"""
        ),
        engine.value(
            f"""SELECT CAST(coalesce(sum({days}), 0) // 365 AS BIGINT) FROM follow_up
                WHERE first_day < {end} AND {known}"""
        ),
    )


def measure_drift(engine: Engine, old: Stock, new: Stock) -> Summary:
    summary = Summary()
    _measure_people(engine, summary)
    _measure_losses(old, new, summary)
    _measure_growth(old, new, summary)
    _measure_past(old, new, summary)
    _measure_new_months(old, new, summary)
    _measure_readings(engine, summary)
    return summary


def _readings(engine: Engine, is_old: bool) -> str:
    """Some days' measurements and vectors, each as its `numbers`; of the new extract, the same days'."""
    numbers = {"value": "[value]", "vector": "CAST(vector AS FLOAT[])"}
    held = numbers.keys() & engine.arrow("FROM histories LIMIT 0").column_names
    has_numbers = " OR ".join(f"{column} IS NOT NULL" for column in held) or "FALSE"
    days = f"""(FROM (SELECT token, subject_id, min(day) AS day FROM histories
            WHERE {has_numbers} GROUP BY ALL)
        QUALIFY row_number() OVER (PARTITION BY token ORDER BY subject_id) <= {READINGS_COMPARED})"""
    either = ", ".join(f"IF({c} IS NULL, NULL, {numbers[c]})" for c in held) or "[0.0]"
    return f"""SELECT token, subject_id, day, min(coalesce({either})) AS numbers
        FROM histories SEMI JOIN {days if is_old else "old_readings"} USING (token, subject_id, day)
        GROUP BY ALL"""


def _measure_readings(engine: Engine, summary: Summary) -> None:
    """Another unit or encoder changes the past's numbers, and would mislead the current model."""
    found = engine.rows(
        """SELECT count(*) FILTER (WHERE IF(len(o.numbers) = len(n.numbers),
                    list_distance(o.numbers, n.numbers) > 0.05 * size,
                    TRUE)) AS changed, count(*) AS compared, token
            FROM (SELECT *, sqrt(list_dot_product(numbers, numbers)) AS size FROM old_readings) o
            SEMI JOIN new_people USING (subject_id)
            LEFT JOIN new_readings n USING (token, subject_id, day) GROUP BY token"""
    )
    _worst(summary, "revised_readings", [tuple(row.values()) for row in found], FEWEST_ROWS)


def _measure_people(engine: Engine, summary: Summary) -> None:
    """Someone who vanished is taken to be re-keyed if a newcomer has their sex and birth date."""

    def only(these: str, others: str) -> str:
        return f"""(SELECT sex, birth_date, count(*) AS {these} FROM {these}_people
            ANTI JOIN {others}_people USING (subject_id) GROUP BY ALL)"""

    before, after = engine.count("old_people"), engine.count("new_people")
    stayed = engine.count("old_people JOIN new_people USING (subject_id)")
    altered = engine.count(
        """old_people o JOIN new_people n USING (subject_id)
            WHERE year(o.birth_date) <> year(n.birth_date)
                OR o.sex <> n.sex AND 'unknown' NOT IN (o.sex, n.sex)"""
    )
    twins = 0
    if stayed < min(before, after):
        pairs = f"{only('old', 'new')} JOIN {only('new', 'old')} USING (sex, birth_date)"
        twins = engine.value(f"SELECT CAST(sum(least(old, new)) AS BIGINT) FROM {pairs}") or 0
    _worst(summary, "vanished_people", [(before - stayed - twins, before, "")], FEWEST_PEOPLE)
    _worst(summary, "rekeyed_people", [(altered + twins, before, "")], FEWEST_PEOPLE)


def _measure_losses(old: Stock, new: Stock, summary: Summary) -> None:
    """Among the known people, so that newcomers' rows cannot make up for lost ones."""

    def lost(cells: Iterable[tuple[str, range]]) -> list[tuple[int, int, str]]:
        found = []
        for where, months in cells:
            before, after = (_sums(s.rows, "source_table", months, known=True) for s in (old, new))
            found += [(n - after[table], n, f"{table}{where}") for table, n in before.items()]
        return found

    years = sorted({row["month"] // 12 for row in old.rows if row["month"] <= old.last_month})
    ends = {year: min(12 * year + 12, old.last_month + 1) for year in years}
    _worst(summary, "shrunk_tables", lost([("", range(old.last_month + 1))]), FEWEST_PEOPLE)
    by_year = lost((f" in {year}", range(12 * year, end)) for year, end in ends.items())
    _worst(summary, "vanished_years", by_year, FEWEST_ROWS)
    followed = old.years_followed - new.years_followed, old.years_followed, ""
    _worst(summary, "shrunk_follow_up", [followed], FEWEST_ROWS)


def _measure_growth(old: Stock, new: Stock, summary: Summary) -> None:
    """Late rows count as growth too, so that a table that always lags is no surprise."""
    first, months = old.last_month - 11, max(0, new.last_month - old.last_month)
    year = _sums(old.rows, "source_table", range(first, first + 12))
    season = _sums(old.rows, "source_table", range(first, first + min(months, 12)))
    since = _sums(new.rows, "source_table", range(first, new.last_month + 1))
    stalled = []
    for table, rows in year.items():
        usual, gained = min(rows * min(months, 12) // 12, season[table]), since[table] - rows
        if gained < STALLED_BELOW * usual:
            stalled.append((usual - max(gained, 0), usual, table))
    _worst(summary, "stalled_tables", stalled, FEWEST_ROWS)


def _measure_past(old: Stock, new: Stock, summary: Summary) -> None:
    past = range(old.last_month + 1 - LATE_MONTHS)
    systems = (_sums(stock.rows, "system", past, known=True) for stock in (old, new))
    _worst(summary, "recoded_past", [_recoded(*systems)], FEWEST_ROWS)
    before, after = (_sums(stock.onsets, "token", past, known=True) for stock in (old, new))
    revised = [
        (abs(after[token] - before[token]), max(after[token], before[token]), token)
        for token in {*before, *after} - {"death"}  # deaths can come in a year late
    ]
    _worst(summary, "revised_incidence", revised, FEWEST_CASES)


def _measure_new_months(old: Stock, new: Stock, summary: Summary) -> None:
    """A jump departs from the last year, from the last month and from its season a year before."""
    first = old.last_month + 1
    months, last_month = range(first, new.last_month + 1), range(first - 1, first)
    systems = _sums(old.rows, "system", last_month), _sums(new.rows, "system", months)
    _worst(summary, "recoded_new", [_recoded(*systems)], FEWEST_ROWS)

    seen, among = _incidence(new, months)
    season = range(first - 12, min(months.stop - 12, first))
    usual = [_incidence(old, span) for span in (range(first - 12, first), last_month, season)]
    (year, of_year), jumps = usual[0], []
    for token in {*seen, *year} if among and of_year else ():
        expected = [among * cases[token] / rows for cases, rows in usual if rows]
        nearest = round(min(max(seen[token], min(expected)), max(expected)))
        is_late_death = token == "death" and seen[token] < nearest
        if (
            _surprise(seen[token], among, year[token], of_year) >= LEAST_SURPRISE
            and not is_late_death
        ):
            way = "more" if seen[token] > nearest else "fewer"
            jumps.append(
                (abs(seen[token] - nearest), max(seen[token], nearest), f"{way} of {token}")
            )
    _worst(summary, "jumped_incidence", jumps, FEWEST_CASES)


def _incidence(stock: Stock, months: range) -> tuple[Counter[str], int]:
    """First diagnoses, and the diagnoses that they are among: a short month then is no fall."""
    cases = _sums(stock.onsets, "token", months)
    cases[ALL_DISEASES] = cases.total() - cases["death"]
    return cases, _sums(stock.rows, "system", months).total()


def _surprise(cases: int, among: int, other_cases: int, other_among: int) -> float:
    """That two counts have one rate."""
    rate = (cases + other_cases) / (among + other_among)
    pairs = (cases, among), (other_cases, other_among)
    return 2 * sum(count * math.log(count / (rate * rows)) for count, rows in pairs if count)


def _recoded(before: Counter[str], after: Counter[str]) -> tuple[int, int, str]:
    """How many rows would have to change their system for the mix to be as before."""
    if min(before.total(), rows := after.total()) < FEWEST_ROWS:
        return 0, 1, ""
    excess = {name: n - rows * before[name] / before.total() for name, n in after.items()}
    moved = round(sum(max(0, n) for n in excess.values()))
    return moved, rows, f"now more in {max(excess, key=excess.__getitem__)}"


def _sums(rows: list[Row], by: str, months: range, known: bool = False) -> Counter[str]:
    sums: Counter[str] = Counter()
    for row in rows:
        if row[by] and row["month"] in months and (row["known"] or not known):
            sums[row[by]] += row["rows"]
    return sums


def _worst(summary: Summary, check: str, found: list[tuple[int, int, str]], fewest: int) -> None:
    """The few largest shares, each from a count, what it is of, and where."""
    large = sorted((row for row in found if row[0] >= fewest), key=lambda r: (-r[0] / r[1], r[2]))
    for row in large[:MOST_NAMED] or [(0, 1, "")]:
        summary.measure(check, *row)


def _month(day: str) -> str:
    return f"12 * year({day}) + month({day}) - 1"
