"""The date spellings that are read besides ISO 8601."""

import re

UNAMBIGUOUS = ("%Y%m%d", "%Y.%m.%d", "%d%b%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y",
               "%b %d, %Y", "%B %d, %Y")  # fmt: skip
BY_ORDER = {
    "dmy": ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"),
    None: ("%d.%m.%Y",),  # nobody who writes dots puts the month first
}
TIMES = ("", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M", ":%H:%M:%S", " %I:%M:%S %p", " %I:%M %p",
         " %I:%M%p")  # fmt: skip


def date_order(sample: str) -> str | None:
    """Day or month first, where a number over 12 in the text settles it."""
    pairs = re.findall(r"(?<![\d/.-])(\d\d?)[/-](\d\d?)[/-]\d{4}(?!\d)", sample)
    day_first = any(int(first) > 12 for first, _ in pairs)
    month_first = any(int(second) > 12 for _, second in pairs)
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def date_formats(order: str | None) -> list[str]:
    return [day + time for day in BY_ORDER[order] + UNAMBIGUOUS for time in TIMES]
