"""SAS files, a chunk at a time."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import ExtractError
from etl.extract.parts import Readable, Request, land

CELLS_PER_CHUNK = 2_000_000
DAYS_FROM_1960_TO_1970 = 3653
LARGEST_DAY_NUMBER = 200_000


def read_sas(path: Path, request: Request) -> Readable:
    import pyreadstat

    options = {"disable_datetime_conversion": True, "output_format": "dict"}
    try:
        _, about = pyreadstat.read_sas7bdat(path, metadataonly=True, output_format="dict")
        kinds = {
            name: wanted[1] for name in about.column_names if (wanted := request.table.wants(name))
        }
        types = {
            name: pa.string() if about.readstat_variable_types[name] == "string" else pa.float64()
            for name in kinds or about.column_names[:1]
        }
        times = {name for name in kinds if kinds[name] == "time" and types[name] == pa.float64()}
        formats = about.original_variable_types

        def as_arrow(chunk: dict[str, list]) -> pa.Table:
            columns = {name: pa.array(chunk[name], type_) for name, type_ in types.items()}
            return pa.table(
                columns | {name: _as_time(columns[name], formats[name]) for name in times}
            )

        size = request.rows or max(1, CELLS_PER_CHUNK // len(types))
        chunks = pyreadstat.read_file_in_chunks(
            pyreadstat.read_sas7bdat, path, size, usecols=list(types), **options
        )  # type: ignore
        schema = as_arrow({name: [] for name in types}).schema
        return land(request, schema, (as_arrow(chunk) for chunk, _ in chunks))
    except pyreadstat.ReadstatError, pyreadstat.PyreadstatError, pa.ArrowInvalid, UnicodeError:
        pass  # raised below, with nothing chained that could quote a value
    raise ExtractError(
        f"{path} cannot be read as SAS. It may be cut off, or hold impossible dates."
    )


def _as_time(numbers: pa.Array, sas_format: str | None) -> pa.Array:
    """SAS counts days or seconds from 1960. Without a format, 20160101 is left to be read as text."""
    is_days = pc.less(pc.abs(numbers), LARGEST_DAY_NUMBER)
    if sas_format and any(
        word in sas_format.upper() for word in ("TIME", "DT", "DN", "DZ", "AMPM")
    ):
        is_days = pa.scalar(False)
    seconds = pc.subtract(
        pc.if_else(is_days, pc.multiply(numbers, 86_400), numbers), DAYS_FROM_1960_TO_1970 * 86_400
    )
    moments = pc.round(seconds).cast(pa.int64()).cast(pa.timestamp("s"))
    if sas_format and not sas_format.upper().startswith(("BEST", "F", "Z", *"123456789")):
        return moments.cast(pa.timestamp("us"))
    is_compact = pc.and_(pc.greater(numbers, 18_000_000), pc.less(numbers, 24_000_000))
    return pc.if_else(
        is_compact,
        numbers.cast(pa.int64(), safe=False).cast(pa.string()),
        moments.cast(pa.string()),
    )
