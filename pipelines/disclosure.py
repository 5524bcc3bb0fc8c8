"""Counts as they may leave a site."""

from collections.abc import Mapping

SMALLEST_COUNT = 5
ROUNDING = 10


def is_small(count: float) -> bool:
    return 0 < count < SMALLEST_COUNT


def shown(count: int) -> int | None:
    return None if is_small(count) else count


def rounded(count: float) -> int | None:
    """For a count that would give away a hidden one by subtraction."""
    return None if is_small(count) else ROUNDING * int(count / ROUNDING + 0.5)


def publishable(parts: Mapping[str, int]) -> dict[str, int | None]:
    """Parts of a whole. If any is hidden the others are rounded, so that no total reveals it."""
    publish = rounded if any(map(is_small, parts.values())) else shown
    return {name: publish(count) for name, count in parts.items()}
