"""An extract's tables as typed SQL, however its files were saved."""

from etl.extract.files import find_table, fingerprint
from etl.extract.reader import Reader, Table

__all__ = ["Reader", "Table", "find_table", "fingerprint"]
