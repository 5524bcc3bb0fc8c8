"""Calendar durations, written 30d, 6m or 1y."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Annotated

from dateutil.relativedelta import relativedelta
from pydantic import PlainSerializer, PlainValidator


@dataclass(frozen=True)
class Duration:
    months: int = 0
    days: int = 0

    @classmethod
    def parse(cls, text: object) -> Duration:
        match = re.fullmatch(r"(\d{1,5})\s*(d)|(\d{1,4})\s*(m)|(\d{1,3})\s*(y)", str(text).lower())
        if not match:
            raise ValueError(f"{text!r} is not a duration; write it like '30d', '6m' or '1y'")
        amount, unit = filter(None, match.groups())
        if unit == "d":
            return cls(days=int(amount))
        return cls(months=int(amount) * (12 if unit == "y" else 1))

    def __str__(self) -> str:
        if not self.months:
            return f"{self.days}d"
        return f"{self.months}m" if self.months % 12 else f"{self.months // 12}y"

    def __bool__(self) -> bool:
        return bool(self.months or self.days)

    @property
    def nominal_days(self) -> int:
        """Where no date is given to count from."""
        return round(self.months * 365.25 / 12) + self.days

    @property
    def fewest_days(self) -> int:
        """Whatever date it is counted from."""
        return 28 * self.months + self.days

    def after(self, day: date) -> date:
        return day + relativedelta(months=self.months, days=self.days)

    def before(self, day: date) -> date:
        return day - relativedelta(months=self.months, days=self.days)

    def sql_after(self, day: str) -> str:
        if self.months:
            return f"CAST({day} + INTERVAL {self.months} MONTH AS DATE)"
        return f"({day} + {self.days})"


DurationSetting = Annotated[Duration, PlainValidator(Duration.parse), PlainSerializer(str)]
