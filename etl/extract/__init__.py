"""An extract's tables as typed SQL, whatever holds them and however they were saved."""

from etl.extract.containers import Extract, open_extract
from etl.extract.reader import Reader, Rows
from etl.extract.table import Kind, Table

__all__ = ["Extract", "Kind", "Reader", "Rows", "Table", "open_extract"]
