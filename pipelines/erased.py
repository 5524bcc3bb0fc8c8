"""The workspace's list of people who withdrew, and the key to it."""

import hashlib
import secrets
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from etl.erased import Erased
from pipelines.errors import InputError
from pipelines.site import Site
from pipelines.workspace import Workspace, write_text

LIST, KEY = "list.json", "key"


class ErasureList(BaseModel):
    key_sha256: str = ""
    hashes: dict[str, list[str]] = {}  # under the names of sites and of their populations
    unfinished: list[str] = []  # sites whose stored versions may still hold someone

    @classmethod
    def of(cls, workspace: Workspace) -> "ErasureList":
        file = _folder(workspace) / LIST
        return cls.model_validate_json(file.read_bytes()) if file.exists() else cls()

    def save(self, workspace: Workspace) -> None:
        write_text(workspace.folder("erased") / LIST, self.model_dump_json(indent=2))

    def under(self, workspace: Workspace, names: Iterable[str]) -> Erased:
        hashes = {digest for name in names for digest in self.hashes.get(name.casefold(), [])}
        return Erased(self.secret(workspace), tuple(sorted(hashes))) if hashes else Erased()

    def secret(self, workspace: Workspace) -> str:
        """It is made when first needed. With any other, the erased would return unnoticed."""
        file = _folder(workspace) / KEY
        if not (self.key_sha256 or file.exists()):
            write_text(workspace.folder("erased") / KEY, secrets.token_hex(32))
        secret = file.read_text().strip() if file.exists() else ""
        digest = hashlib.sha256(secret.encode()).hexdigest()
        if not secret or self.key_sha256 not in ("", digest):
            raise InputError(
                f"{file} is missing or changed, so erased people cannot be kept out. Restore it."
            )
        self.key_sha256 = digest
        return secret


def erased_at(workspace: Workspace, site: Site) -> Erased:
    return ErasureList.of(workspace).under(workspace, [site.name, site.population_name])


def _folder(workspace: Workspace) -> Path:
    return workspace.root / "erased"
