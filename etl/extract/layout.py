"""How a text file is laid out, from its first lines."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection
from pathlib import Path

from etl.engines.base import CsvLayout
from etl.errors import ExtractError

DELIMITERS = ",\t;|"
SAMPLE_CHARACTERS = 256_000
MOST_LINES_ABOVE_HEADER = 20


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip("\ufeff \t\xa0").lower())


def read_sample(file: Path, encoding: str) -> str:
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(file, "rt", encoding=encoding) as text:
            return text.read(SAMPLE_CHARACTERS)
    except UnicodeError:
        problem = f"is not {encoding} text. Save it as that, or set `encoding` in the site file"
    except (EOFError, zlib.error, gzip.BadGzipFile):
        problem = "is cut off or damaged. Export it again"
    raise ExtractError(f"{file} {problem}.")


def find_layout(
    file: Path, sample: str, expected: Collection[str], encoding: str, raw_tabs: bool
) -> CsvLayout:
    """The header is the line, split by the delimiter, that names most of the expected columns."""
    if not sample.strip():
        raise ExtractError(f"{file} is empty: it has not even a header. It may have been cut off.")
    lines = sample.lstrip("\ufeff").split("\n", MOST_LINES_ABOVE_HEADER + 1)
    candidates = [
        (
            above,
            delimiter,
            [*map(column_name, next(csv.reader([line[:20_000]], delimiter=delimiter)))],
        )
        for above, line in enumerate(lines[: MOST_LINES_ABOVE_HEADER + 1])
        for delimiter in DELIMITERS
    ]
    above, delimiter, names = max(candidates, key=lambda found: len(set(found[2]) & set(expected)))
    if repeated := sorted(name for name in expected if names.count(name) > 1):
        raise ExtractError(f"{file} has more than one column named {', '.join(repeated)}.")
    # Without a header the line holds values, so only the names that we asked for are kept.
    columns = [name if name in expected else f"unused_{i}" for i, name in enumerate(names)]
    quoted = not (raw_tabs and delimiter == "\t" and '"' not in lines[above])
    return CsvLayout(tuple(columns), delimiter, quoted, above, encoding)
