"""What a bundle or a report was made from, in terms that may leave the site."""

from importlib.metadata import version
from typing import Any

from etl.settings import named_files
from etl.summary import Row
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.site import Site
from pipelines.stage import code_digest
from pipelines.workspace import Workspace

# These shape no result, and can name hosts.
WHERE_AND_WHEN = {"path", "vocabulary", "schemas", "engine", "refresh"}


def lineage(build: Build) -> Row:
    built = [stage for stage in build.keys if build[stage].is_built]
    commits = sorted(c for stage in built for c in build[stage].data.glob("*/_delta_log/*.json"))
    return {
        "extract_fingerprint": build.fingerprint,
        "data_versions": {stage: build.keys[stage] for stage in built},
        "delta_versions": {
            commit.parents[1].relative_to(build.folder).as_posix(): int(commit.stem)
            for commit in commits
        },
        "settings": public_settings(build.site),
        **code_version(),
    }


def public_settings(site: Site) -> Row:
    """Files go by their names alone: a path can give away a user, a host or a study."""
    names = {str(file): file.name for file in named_files(site)}

    def public(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: public(value) for name, value in part.items()}
        return [*map(public, part)] if isinstance(part, list) else names.get(part, part)

    return public(site.model_dump(mode="json", exclude=WHERE_AND_WHEN))


def code_version() -> Row:
    return {
        "castalia_version": version("castalia"),
        "code_sha256": code_digest("etl", "expectations", "model", "pipelines"),
    }


def build_behind(workspace: Workspace, made_from: Row) -> Build:
    """The stored data that a lineage names, with the settings of that time."""
    if "settings" not in made_from:
        raise InputError("It names no settings: it was imported, or written before Castalia 0.3.")
    settings = {name: value for name, value in made_from["settings"].items() if name != "options"}
    site = Site.model_validate(settings | {"path": workspace.root})
    if site.name in workspace.site_names():
        build = Build(workspace, site, made_from)
        if all(build[stage].is_built for stage in made_from["data_versions"]):
            return build
    raise InputError(
        f"The workspace {workspace.root} does not hold the data of {site.name} that it was made from."
        " They were pruned, or lie in another workspace."
    )
