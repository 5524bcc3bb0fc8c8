"""Counts as they may leave a site."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

SMALLEST_COUNT = 5
ROUNDING = 10


def is_small(count: float) -> bool:
    return 0 < count < SMALLEST_COUNT


def shown(count: int) -> int | None:
    return None if is_small(count) else count


def rounded(count: float) -> int | None:
    """For a count that would give away a hidden one by subtraction."""
    return None if is_small(count) else ROUNDING * int(count / ROUNDING + 0.5)


def publishable(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Related counts, however nested. If any is hidden all are rounded, so that no sum reveals it."""
    return _each(parts, rounded if any(map(is_small, _counts(parts))) else shown)


def _counts(parts: Mapping[str, Any]) -> Iterator[int]:
    for part in parts.values():
        yield from _counts(part) if isinstance(part, Mapping) else [part]


def _each(parts: Mapping[str, Any], publish: Callable[[int], int | None]) -> dict[str, Any]:
    return {
        name: _each(part, publish) if isinstance(part, Mapping) else publish(part)
        for name, part in parts.items()
    }
