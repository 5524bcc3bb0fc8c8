"""A stage's output: a folder named by a hash of all that went into it, and never changed after."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

import etl
import expectations
from etl.summary import Summary
from pipelines.workspace import read_json, write_json

RECORD = "stage.json"


@dataclass(frozen=True)
class Stage:
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def is_built(self) -> bool:
        """False also where someone has changed its files since."""
        record = self.folder / RECORD
        return record.exists() and read_json(record)["files"] == _sizes(self.data)

    @property
    def summary(self) -> Summary:
        return Summary(**read_json(self.folder / RECORD)["summary"])

    def commit(self, draft: "Stage", summary: Summary) -> None:
        """One rename makes it all visible."""
        write_json(draft.folder / RECORD, {"summary": asdict(summary), "files": _sizes(draft.data)})
        shutil.rmtree(self.folder, ignore_errors=True)
        draft.folder.rename(self.folder)


def key(*inputs: Any) -> str:
    text = json.dumps([_code_version(), to_jsonable_python(inputs)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _code_version() -> str:
    """Data built or judged by other code are stale."""
    files = sorted(
        f for package in (etl, expectations) for f in Path(package.__path__[0]).rglob("*.py")
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
