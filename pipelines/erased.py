"""The workspace's list of people who withdrew, and the key to it."""

import hashlib
import secrets
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from etl.erased import Erased
from etl.extract.parts import digest
from etl.sketch import share_people
from pipelines.errors import InputError
from pipelines.site import Site
from pipelines.workspace import Workspace, write_text

LIST, KEY = "list.json", "key"
WITNESS = "has-erasures"  # in a site's folder, so that a lost list is missed


class ErasureList(BaseModel):
    key_sha256: str = ""
    hashes: dict[str, list[str]] = {}  # under each of the `names_of` a site
    sketches: dict[str, str] = {}  # of each population that has erasures
    never_stored: set[str] = set()  # those of the hashes that matched nobody
    unfinished: list[str] = []  # sites whose stored versions may still hold someone

    @classmethod
    def of(cls, workspace: Workspace) -> ErasureList:
        file = _folder(workspace) / LIST
        if not (file.exists() or any(workspace.root.glob(f"sites/*/{WITNESS}"))):
            return cls()
        try:
            return cls.model_validate_json(file.read_bytes())
        except FileNotFoundError, ValueError:
            raise InputError(
                f"{file} is missing or damaged, so erased people cannot be kept out. Restore it."
            ) from None

    def save(self, workspace: Workspace) -> None:
        write_text(workspace.folder("erased") / LIST, self.model_dump_json(indent=2))
        for name in self.unfinished:
            (workspace.folder("sites", name) / WITNESS).touch()

    def under(self, workspace: Workspace, names: Iterable[str]) -> Erased:
        hashes = {each for name in names for each in self.hashes.get(name.casefold(), [])}
        return Erased(self.secret(workspace), tuple(sorted(hashes))) if hashes else Erased()

    def secret(self, workspace: Workspace) -> str:
        """It is made when first needed. With any other, the erased would return unnoticed."""
        file = _folder(workspace) / KEY
        if not (self.key_sha256 or file.exists()):
            write_text(workspace.folder("erased") / KEY, secrets.token_hex(32))
        secret = file.read_text().strip() if file.exists() else ""
        checksum = hashlib.sha256(secret.encode()).hexdigest()
        if not secret or self.key_sha256 not in ("", checksum):
            raise InputError(
                f"{file} is missing or changed, so erased people cannot be kept out. Restore it."
            )
        self.key_sha256 = checksum
        return secret


def names_of(site: Site) -> list[str]:
    """Sites that have any of these in common hold the same people."""
    return [site.name, site.population_name, digest([str(site.path), site.schemas])]


def erased_at(workspace: Workspace, site: Site) -> Erased:
    return ErasureList.of(workspace).under(workspace, names_of(site))


def check_none_return(workspace: Workspace, site: Site, erased: Erased, sums: list[int]) -> None:
    """Before new events are stored, which were built without `erased` and have these `place_sums`."""
    listing = ErasureList.of(workspace)
    if listing.under(workspace, names_of(site)) != erased:
        raise InputError("People were erased while this was built. Run it again.")
    for population, sketch in listing.sketches.items():
        if share_people(sums, sketch) and set(listing.hashes[population.casefold()]) - {
            *erased.hashes
        }:
            raise InputError(
                f"{site.name} holds the people of {population}, some of whom were erased. To keep them"
                f' out, set population = "{population}" in its site file.'
            )


def _folder(workspace: Workspace) -> Path:
    return workspace.root / "erased"
