"""A site's numbered models, and the record of all that was decided about them."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import FileLock
from pydantic import BaseModel

from model.bundle import Bundle, describe
from model.errors import ModelError
from pipelines.bundles import save_bundle
from pipelines.drafts import beside, flush
from pipelines.errors import InputError
from pipelines.outputs import check_only_holds
from pipelines.workspace import Workspace, read_json, write_json

FORMAT = 1
RECORD, CURRENT = "record.json", "current"
Decision = Literal["promoted", "held back", "refused"]
DECISIONS = get_args(Decision)
Action = (
    Literal["taken", "added", "rolled back", "validated", "erased", "pruned", "alarm"] | Decision
)


class Entry(BaseModel):
    at: str
    action: Action
    model: int | None
    reason: str
    details: dict[str, Any]

    def __str__(self) -> str:
        what = self.action.capitalize() + (" to" if self.action == "rolled back" else "")
        what += ", which on_failure did not deliver" * (self.details.get("delivered") is False)
        return f"{what}{f' model {self.model}' if self.model else ''}. {self.reason}"


class Ledger:
    """The record is one file, replaced whole, and all else follows from it."""

    def __init__(self, workspace: Workspace, site: str) -> None:
        self.workspace, self.site = workspace, site
        self.folder = workspace.folder("sites", site, "models")
        self.lock = FileLock(self.folder / "lock", is_singleton=True)

    def entries(self, *actions: str) -> list[Entry]:
        """Oldest first; all, or those of some actions."""
        if not (file := self.folder / RECORD).exists():
            return []
        try:
            if (record := read_json(file))["format"] > FORMAT:
                raise InputError(
                    f"{file} is a record of format {record['format']}, and this version of Castalia"
                    f" reads format {FORMAT}. Upgrade Castalia."
                )
            entries = [Entry(**entry) for entry in record["entries"]]
        except ValueError, KeyError, TypeError:
            raise InputError(f"{file} is damaged. Restore it from a backup.") from None
        return [entry for entry in entries if entry.action in actions or not actions]

    def note(self, action: Action, reason: str, model: int | None = None, **details: Any) -> None:
        at = datetime.now(UTC).isoformat(timespec="seconds")
        entry = Entry(at=at, action=action, model=model, reason=reason, details=details)
        with self.lock:
            entries = [each.model_dump(mode="json") for each in (*self.entries(), entry)]
            write_json(self.folder / RECORD, {"format": FORMAT, "entries": entries})
            self.point_link()

    def point_link(self) -> None:
        """`current` is a link, so that one path always opens a whole bundle."""
        with self.lock:
            link, new = self.folder / CURRENT, self.folder / f".{CURRENT}"
            if (number := self.current) and link.resolve() != self.bundle(number):
                new.unlink(missing_ok=True)
                new.symlink_to(self.bundle(number).name)
                new.replace(link)

    @property
    def reigns(self) -> list[int]:
        """The models that a rollback goes back through, and last the current one."""
        stack: list[int] = []
        for entry in self.entries("promoted", "rolled back"):
            assert entry.model
            if entry.action == "rolled back" and entry.model in stack:
                del stack[stack.index(entry.model) :]
            stack = [*(model for model in stack if model != entry.model), entry.model]
        return stack

    @property
    def current(self) -> int | None:
        return next(reversed(self.reigns), None)

    @property
    def models(self) -> dict[int, Entry]:
        """The entry that added each one that is still kept."""
        pruned = {entry.model for entry in self.entries("pruned")}
        return {e.model: e for e in self.entries("added") if e.model and e.model not in pruned}

    def bundle(self, model: int) -> Path:
        return self.folder / f"{model:04}"

    def reports(self, model: int) -> Path:
        return self.folder / "reports" / f"{model:04}"

    def origin(self, model: int) -> dict[str, Any]:
        """Raises ModelError unless the folder holds the very bundle that was added."""
        description = describe(self.bundle(model))
        if description["checksum"] != self.models[model].details["weights"]:
            raise ModelError(f"{self.bundle(model)} holds other weights than model {model} had.")
        return description["origin"]

    def damage(self, model: int) -> str | None:
        try:
            self.origin(model)
        except ModelError as error:
            return str(error)
        return None

    def load(self, model: int) -> Bundle:
        self.check_model(model)
        self.origin(model)
        return Bundle.load(self.bundle(model))

    def with_weights(self, sha256: str | None) -> int | None:
        found = (n for n, entry in self.models.items() if entry.details["weights"] == sha256)
        return next(found, None)

    def check_model(self, model: int) -> None:
        if model not in self.models:
            known = ", ".join(map(str, self.models)) or "none"
            raise InputError(f"{self.site} has no model {model}. Those that are kept: {known}.")

    def add(self, bundle: Bundle, reason: str, **details: Any) -> int:
        """A bundle that a kill left without its entry is written over."""
        with self.lock:
            model = len(self.entries("added")) + 1
            check_only_holds(folder := self.bundle(model), "bundle")
            self.discard(model)
            save_bundle(bundle, folder)
            for file in folder.iterdir():
                flush(file)
            details |= {
                "weights": describe(folder)["checksum"],
                "data_versions": bundle.origin.get("data_versions", {}),
                "started_from": bundle.origin.get("training", {}).get("started_from"),
            }
            self.note("added", reason, model, **details)
        return model

    def discard(self, model: int) -> None:
        if (folder := self.bundle(model)).exists():
            with beside(folder) as aside:
                folder.rename(aside / folder.name)
