"""The spellings of dates that are read besides ISO 8601, found from a sample of each table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from etl.settings import Reading
from etl.sql import literal

# The shape of the day, and its format. 1 and 2 stand for day and month in the site's order.
SPELLINGS = {
    r"\d{8}": "%Y%m%d",
    r"\d{4}\.\d\d?\.\d\d?": "%Y.%m.%d",
    r"\d\d?/\d\d?/YEAR": "1/2/%Y",
    r"\d\d?-\d\d?-YEAR": "1-2-%Y",
    r"\d\d?\.\d\d?\.YEAR": "1.2.%Y",
    r"\d\d?[a-z]{3}YEAR": "%d%b%Y",
    r"\d\d?-[a-z]{3}-YEAR": "%d-%b-%Y",
    r"\d\d? [a-z]{3} YEAR": "%d %b %Y",
    r"\d\d? [a-z]{3,9} YEAR": "%d %B %Y",
    r"[a-z]{3} +\d\d? YEAR": "%b %d %Y",
    r"[a-z]{3} +\d\d?, YEAR": "%b %d, %Y",
    r"[a-z]{3,9} +\d\d?, YEAR": "%B %d, %Y",
}
CLOCKS = {
    r"": "",
    r" \d+:\d+:\d+": " %H:%M:%S",
    r" \d+:\d+:\d+\.\d+": " %H:%M:%S.%f",
    r" \d+:\d+": " %H:%M",
    r":\d+:\d+:\d+": ":%H:%M:%S",
    r" \d+:\d+:\d+ [ap]m": " %I:%M:%S %p",
    r" \d+:\d+ [ap]m": " %I:%M %p",
    r" +\d+:\d+[ap]m": " %I:%M%p",
    r" \d+\.\d+\.\d+\.\d+ [ap]m": " %I.%M.%S.%f %p",
}
DAY_ZERO = {"sas": date(1960, 1, 1), "excel": date(1899, 12, 30)}


@dataclass(frozen=True)
class Dates:
    """How one table spells its dates."""

    formats: tuple[str, ...]  # likeliest first
    order: str | None  # where the sample itself settles it
    undecided: tuple[str, ...]  # the settings without which some of the sample cannot be read


def find_dates(values: Iterable[str], reading: Reading) -> Dates:
    values = {value.strip().lower() for value in values}
    shown, with_dots = _order_shown(values, "[/-]"), _order_shown(values, "[.]")
    shapes = {re.sub(r"\d", "0", value) for value in values}
    formats, undecided = [], set()
    for shape, spelling in SPELLINGS.items():
        for year, code in [(r"\d{4}", "%Y"), (r"\d\d", "%y")][: 1 + ("YEAR" in shape)]:
            day = shape.replace("YEAR", year)
            clocks = [
                c for tail, c in CLOCKS.items() if any(re.fullmatch(day + tail, s) for s in shapes)
            ]
            # Nobody who writes dots puts the month first.
            order = reading.date_order or (with_dots or "dmy" if "." in spelling else shown)
            lacking = {"date_order"} if "1" in spelling and not order else set()
            lacking |= (
                {"two_digit_years_from"}
                if code == "%y" and not reading.two_digit_years_from
                else set()
            )
            if clocks and lacking:
                undecided |= lacking
            elif clocks or not (values or lacking):  # with no date to go by, any could come
                first, second = ("%m", "%d") if order == "mdy" else ("%d", "%m")
                text = spelling.replace("%Y", code).replace("1", first).replace("2", second)
                formats += [text + clock for clock in dict.fromkeys([*clocks, *CLOCKS.values()])]
    if not values or any(re.fullmatch("0000[-/].*[ap]m", shape) for shape in shapes):
        twelve_hours = [clock for clock in CLOCKS.values() if "%p" in clock]
        formats += [day + clock for day in ("%Y-%m-%d", "%Y/%m/%d") for clock in twelve_hours]
    numbers = [float(value) for value in values if re.fullmatch(r"-?\d{3,5}(\.\d+)?", value)]
    if not (reading.day_numbers or all(1850 <= number <= 2100 for number in numbers)):  # else years
        undecided.add("day_numbers")
    return Dates(tuple(formats), shown, tuple(sorted(undecided)))


def _order_shown(values: set[str], mark: str) -> str | None:
    pairs = [m for value in values if (m := re.match(rf"(\d\d?){mark}(\d\d?){mark}\d{{4}}", value))]
    day_first, month_first = (any(int(pair[i]) > 12 for pair in pairs) for i in (1, 2))
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def parse_time(text: str, dates: Dates, reading: Reading) -> str:
    """SQL for the timestamp that a text spells, else NULL."""

    def spelt(formats: list[str]) -> str:
        return f"read_time({text}, [{', '.join(map(literal, formats))}])"

    full = [form for form in dates.formats if "%y" not in form]
    tries = [spelt(full)] if full else []
    if short := [form for form in dates.formats if "%y" in form]:
        year, first = f"year({spelt(short)})", reading.two_digit_years_from
        months = f"CAST(12 * ({first} + ({year} + 1000 - {first}) % 100 - {year}) AS INTEGER)"
        tries.append(f"add_months_to({spelt(short)}, {months})")
    if reading.day_numbers:
        days = f"CAST(floor(try_cast({text} AS DOUBLE)) AS INTEGER)"
        day = f"CAST({literal(DAY_ZERO[reading.day_numbers])} + {days} AS TIMESTAMP)"
        tries.append(
            f"IF(regexp_matches(trim({text}), '^-?[0-9]{{1,5}}([.][0-9]+)?$'), {day}, NULL)"
        )
    tries.append(f"read_iso_time({text})")
    return f"coalesce({', '.join(tries)})" if len(tries) > 1 else tries[0]
