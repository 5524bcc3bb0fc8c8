"""Text files: their layout, from their first lines, and samples of them."""

import csv
import gzip
import io
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import IO

from etl.engines.base import CsvLayout
from etl.errors import ExtractError
from etl.extract.parts import Coverage, Readable, Request

TEXT_ENDINGS = tuple(
    text + zipped for text in (".csv", ".tsv", ".txt", ".tab") for zipped in ("", ".gz")
)
DELIMITERS = ",\t;|"
HEAD_CHARACTERS = 256_000
MOST_LINES_ABOVE_HEADER = 20
CHARACTERS_PER_ROW = 80
BLOCKS_SAMPLED = 16


def read_head(
    stream: IO[bytes], name: Path, encoding: str | None, characters: int = HEAD_CHARACTERS
) -> str:
    """Without the extract's `encoding`, it is a user's own list or map, and so UTF-8."""
    try:
        unzipped = gzip.GzipFile(fileobj=stream) if name.suffix.lower() == ".gz" else stream
        text = io.TextIOWrapper(unzipped, encoding or "utf-8")
        head = text.read(characters)
        text.detach()
        return head.lstrip("\ufeff")
    except UnicodeError:
        problem = f"is not {encoding or 'utf-8'} text. Save it as that"
        if encoding:
            problem += ", or set `encoding` in the site file (`init` takes --encoding)"
    except EOFError, zlib.error, gzip.BadGzipFile:
        problem = "is cut off or damaged. Export it again"
    raise ExtractError(f"{name} {problem}.")


def find_header(
    head: str, name: str, score: Callable[[list[str]], float]
) -> tuple[int, str, list[str]]:
    """The line and delimiter that give the best headings: its number, the delimiter, and those."""
    if not head.strip():
        raise ExtractError(f"{name} is empty: it has not even a header. It may have been cut off.")
    lines = head.split("\n", MOST_LINES_ABOVE_HEADER + 1)[: MOST_LINES_ABOVE_HEADER + 1]
    candidates = [
        (above, delimiter, next(csv.reader([line[:130_000]], delimiter=delimiter)))
        for above, line in enumerate(lines)
        for delimiter in DELIMITERS
    ]
    return max(candidates, key=lambda found: score(found[2]))


def first_rows(head: str, layout: CsvLayout, count: int) -> list[list[str]]:
    lines = io.StringIO(head[: csv.field_size_limit()])
    rows = csv.reader(
        islice(lines, layout.lines_above_header + 1, None),
        delimiter=layout.delimiter,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
    )
    return [row for row in islice(rows, count) if len(row) == len(layout.columns)]


def sample_text(stream: IO[bytes], name: Path, request: Request, may_seek: bool) -> Readable:
    """Whole records from the start and, where that is safe, from all along up to the very end."""
    assert request.rows
    size, encoding = max(HEAD_CHARACTERS, request.rows * CHARACTERS_PER_ROW), request.encoding
    text = read_head(stream, name, encoding, size + 2)
    coverage: Coverage = "whole"
    if len(text) <= size and may_seek:
        return Readable(name, "text")
    if len(text) > size:
        lines, coverage = text.split("\n")[:-1], "head"
        if (
            may_seek
            and name.suffix.lower() != ".gz"
            and encoding != "utf-16"
            and _are_records(lines)
        ):
            blocks = _blocks(stream, size // BLOCKS_SAMPLED, encoding)
            lines = lines[: max(len(lines) // BLOCKS_SAMPLED, MOST_LINES_ABOVE_HEADER + 1)]
            lines += [line for block in blocks if _are_records(block) for line in block]
            coverage = "spread"
        text = "\n".join(lines)
        while coverage == "head" and text.count('"') % 2 and not request.table.raw_tabs:
            text = text[: max(0, text.rfind("\n", 0, text.rfind('"')))]
    copy = request.folder / f"sample of {name.name.removesuffix('.gz')}"
    copy.write_text(text, encoding)
    return Readable(copy, "text", coverage)


def _are_records(lines: list[str]) -> bool:
    return not any(line.count('"') % 2 for line in lines)


def _blocks(stream: IO[bytes], size: int, encoding: str) -> list[list[str]]:
    end, blocks = stream.seek(0, io.SEEK_END), []
    if end < 3 * size * BLOCKS_SAMPLED:
        size //= 3  # so that the blocks do not overlap
    for number in range(2, BLOCKS_SAMPLED + 1):
        stream.seek(end * number // BLOCKS_SAMPLED - size)
        lines = stream.read(size).decode(encoding, "replace").replace("\r\n", "\n").split("\n")
        blocks.append(lines[1:] if number == BLOCKS_SAMPLED else lines[1:-1])
    return blocks
