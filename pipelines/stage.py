"""A stage's output: a folder named by a hash of all that went into it, which only an erasure changes."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from etl.summary import Summary
from pipelines.drafts import put_in_place
from pipelines.workspace import read_json, write_json

RECORD = "stage.json"


@dataclass(frozen=True)
class Stage:
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def record(self) -> dict[str, Any]:
        """Empty where there is none."""
        return read_json(file) if (file := self.folder / RECORD).exists() else {}

    @property
    def is_built(self) -> bool:
        """False also where someone has changed its files since."""
        return self.record.get("files") == _sizes(self.data)

    @property
    def summary(self) -> Summary:
        return Summary(**read_json(self.folder / RECORD)["summary"])

    def commit(self, draft: Stage, record: dict[str, Any]) -> None:
        """One rename makes it all visible."""
        write_json(draft.folder / RECORD, record | {"files": _sizes(draft.data)})
        put_in_place(draft.folder, self.folder)

    def discard(self, scratch: Path) -> None:
        """All at once, into a folder that is about to be emptied."""
        self.folder.rename(tempfile.mkdtemp(dir=scratch))


def stored_stages(site_folder: Path, name: str) -> list[Stage]:
    """Every version of a stage that Castalia wrote."""
    return [Stage(record.parent) for record in sorted(site_folder.glob(f"{name}/*/{RECORD}"))]


def key(*inputs: Any) -> str:
    """Data built or judged by other code are stale."""
    code = code_digest("etl", "expectations")
    text = json.dumps([code, to_jsonable_python(inputs)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def code_digest(*packages: str) -> str:
    files = sorted(f for name in packages for f in (Path(__file__).parents[1] / name).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("[!.]*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
