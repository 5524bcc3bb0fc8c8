"""Follow-up, and the end of the data."""

import random
from datetime import date, timedelta
from itertools import accumulate

import pytest

from etl.duration import Duration
from etl.follow_up import infer_data_end

CONTACTS = """
    person | date       | code
    1      | 2001-01-01 | ICD10/A00
    1      | 2002-06-01 | ICD10/A01
    1      | 2010-01-01 | ICD10/A02
"""


def spells(site):
    return sorted((str(row["first_day"]), str(row["last_day"])) for row in site.table("follow_up"))


@pytest.mark.parametrize("periods", [[], "person | date | end \n 1 | 2001-01-01 | 2010-01-01"])
def test_without_real_periods_each_contact_is_followed_for_two_years(site, periods):
    site.omop(condition=CONTACTS, period=periods)
    assert spells(site) == [("2001-01-01", "2004-06-01"), ("2010-01-01", "2012-01-01")]


def test_periods_that_touch_are_one_spell_and_a_break_stays_a_break(site):
    periods = """
        person | date       | end
        1      | 2000-01-01 | 2002-12-31
        1      | 2001-01-01 | 2001-06-30
        1      | 2003-01-01 | 2004-12-31
        1      | 2005-01-02 |
    """
    site.omop(condition=CONTACTS, period=periods, death="person | date \n 1 | 2015-05-05")
    assert spells(site) == [("2000-01-01", "2004-12-31"), ("2005-01-02", "2015-05-05")]


def months(counts):
    return {date(2018 + n // 12, n % 12 + 1, 1): count for n, count in enumerate(counts) if count}


@pytest.mark.parametrize(
    ("counts", "end"),
    [
        ([100] * 24 + [80, 79, 10], date(2020, 1, 31)),
        ([100] * 24 + [1] * 30, date(2019, 12, 31)),
        ([100] * 24 + [0] * 60 + [500], date(2019, 12, 31)),
        ([1, 0, 0, 1], date(2018, 4, 30)),
    ],
    ids=["fading", "a trickle", "mistyped years", "too few to tell"],
)
def test_the_data_end_with_the_last_full_month(counts, end):
    assert infer_data_end(months(counts)) == end


def test_the_default_cutoff_leaves_room_for_gap_and_window(site):
    site.set(cohort={"data_end": date(2022, 6, 30), "gap": "6m"}).omop()
    assert site.build()["splits"].summary.facts["cutoff"] == "2020-12-30"


@pytest.mark.parametrize(("end", "rule"), [("2010-01-05", "contacts"), ("2015-01-01", "periods")])
def test_later_labs_and_open_prescriptions_do_not_decide_the_rule(site, end, rule):
    site.omop(
        period=f"person | date | end \n 1 | 2001-01-01 | {end}",
        visit="person | visit | date | end \n 1 | 1 | 2010-01-01 | 2010-01-05",
        measurement="person | date \n 1 | 2010-01-09",
        drug="person | date | end \n 1 | 2010-01-01 | 2099-12-31",
    )
    assert site.build("tokens")["tokens"].summary.facts["follow_up"] == rule


@pytest.mark.parametrize("span", ["1d", "30d", "1m", "1y"])
def test_contacts_make_the_spells_that_marking_each_day_makes(site, span):
    duration, rng = Duration.parse(span), random.Random(span)
    # The gaps lie about the span, where a day decides whether a spell breaks.
    gaps = [max(0, duration.nominal_days + rng.choice([-20, -1, 0, 1, 2, 3])) for _ in range(40)]
    days = [date(1980, 1, 31) + timedelta(n) for n in accumulate(gaps)]
    marked = {n for d in days for n in range(d.toordinal(), duration.after(d).toordinal() + 1)}
    firsts, lasts = (
        sorted(str(date.fromordinal(n)) for n in marked if n + step not in marked)
        for step in (-1, 1)
    )
    site.set(cohort={"contact_span": span})
    site.omop(condition=[{"person": 1, "date": day, "code": "ICD10/A00"} for day in days])
    assert spells(site) == list(zip(firsts, lasts, strict=True))
    assert 1 < len(firsts) < len(set(days))
