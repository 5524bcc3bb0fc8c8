"""Removing people who withdrew from every stored version."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from etl.engines import Engine, open_engine
from etl.erased import Erased, is_erased, keyed_hash
from etl.events import open_events
from etl.extract import Extract, Reader
from etl.extract.containers import NoTables
from etl.id_lists import load_ids, load_merges
from etl.people import subject_id_of
from etl.scrubbing import IS_GONE, find_erased, scrub_events, scrub_tables
from etl.settings import Compute
from etl.sketch import share_people, sketch
from etl.summary import Row, total
from pipelines import progress
from pipelines.build import OPENERS, STAGES
from pipelines.drafts import ASIDE, clear_abandoned
from pipelines.erased import ErasureList, names_of
from pipelines.errors import CastaliaError, InputError
from pipelines.refresh.ledger import Ledger
from pipelines.site import Site, load_site
from pipelines.stage import Stage, stored_stages
from pipelines.workspace import Workspace

EVERYONE = {"events": "persons", "tokens": "subjects", "splits": "landmarks"}
LOST = "lost_training_people"  # in the record of a stage of splits
# What a site's folder holds beside its stages that has been made from single people.
DERIVED = ("predictions.parquet", "samples")


def erase(workspace: Workspace, site: Site, ids: Path) -> tuple[int, int, list[str]]:
    """Returns how many people are listed, how many of them are known here, and the sites searched."""
    with _lock(workspace):
        listing = ErasureList.of(workspace)
        known = {*listing.under(workspace, names_of(site)).hashes} - listing.never_stored
        listed = _read_ids(workspace, site, ids, Erased(listing.secret(workspace), (*known,)))
        found = [row["digest"] for row in listed if not (row["is_stranger"] or row["is_alias"])]
        hashes = {row["digest"] for row in listed}
        listing.never_stored -= hashes
        listing.never_stored |= {row["digest"] for row in listed if row["is_stranger"]}
        sites = _of_the_same_people(workspace, site)
        for name in {name.casefold() for name in (*sites, *names_of(site))}:
            listing.hashes[name] = sorted({*listing.hashes.get(name, []), *hashes})
        if versions := _populations(workspace, site.name):
            listing.sketches[site.population_name] = sketch(*max(versions, key=lambda v: v[1]))
        listing.unfinished = sorted({*listing.unfinished, *sites})
        listing.save(workspace)  # from here on, whatever runs next finishes it
        finish_erasure(workspace)
    if versions and not found:
        raise InputError(
            f"No id in {ids} is that of anyone stored at {site.name}, so nobody was removed. Are they"
            " the extract's own ids? Later builds will leave them out all the same."
        )
    clear_abandoned(spills := workspace.folder("spark"))
    if running := next(spills.iterdir(), None):
        raise InputError(
            f"The stored versions are clean, but a Spark's spill files in {running} may not be."
            " End that Spark, or delete the folder if none runs, and erase again."
        )
    return sum(not row["is_alias"] for row in listed), len(found), sites


def finish_erasure(workspace: Workspace) -> None:
    if not ErasureList.of(workspace).unfinished:
        return
    with _lock(workspace):
        listing = ErasureList.of(workspace)
        for name in [*listing.unfinished]:
            with progress.step(f"{name}: erasing"):
                _scrub_site(workspace, name, listing.under(workspace, [name]))
            models = lost_training_people(ledger := Ledger(workspace, name))
            reason = "People withdrew."
            if models:
                reason += f" These models cannot be rebuilt: {', '.join(map(str, models))}."
            ledger.note("erased", reason, models=models)
            listing.unfinished.remove(name)
            listing.save(workspace)


def lost_training_people(ledger: Ledger) -> list[int]:
    """The models that an erased person trained or tuned, be it through the model they started from."""
    lost = {model for entry in ledger.entries("erased") for model in entry.details["models"]}
    for model, added in ledger.models.items():
        splits = Stage(
            ledger.folder.parent / "splits" / added.details["data_versions"].get("splits", "")
        )
        if splits.record.get(LOST) or ledger.with_weights(added.details["started_from"]) in lost:
            lost.add(model)
    return sorted(lost)


def _read_ids(workspace: Workspace, site: Site, ids: Path, before: Erased) -> list[Row]:
    """The `digest` of each listed id, and of each that `is_alias` of one by a merge."""
    with workspace.engine(site.on("duckdb")) as (engine, _):
        engine.table("ever", "SELECT CAST(NULL AS VARCHAR) AS source_id WHERE FALSE")
        for stage in stored_stages(workspace.folder("sites", site.name), "events"):
            if stage.is_built:
                open_events(engine, stage.data)
                engine.table(
                    "ever", "SELECT source_id FROM ever UNION SELECT source_id FROM persons"
                )
        load_merges(reader := Reader(engine, site, Extract(NoTables(), None)))
        load_ids(reader, "withdrawn", ids, "ever")
        before.load(engine)
        engine.view(
            "strangers",
            f"""SELECT source_id FROM withdrawn ANTI JOIN ever USING (source_id) CROSS JOIN erasure_key
                WHERE NOT {is_erased(subject_id_of("source_id"))}""",
        )
        has_digit = "regexp_matches(source_id, '[0-9]')"
        if engine.count("ever") and not engine.count(f"ever WHERE NOT {has_digit}"):
            engine.table("withdrawn", f"FROM withdrawn WHERE {has_digit}")  # less its heading
        if not engine.count("withdrawn"):
            raise InputError(f"{ids} lists nobody.")
        spaced = "WHERE regexp_matches(source_id, '[0-9].* | .*[0-9]')"
        if engine.count(f"strangers {spaced}") and not engine.count(f"ever {spaced}"):
            raise InputError(f"{ids} must have one id on each line, and some have a space in them.")
        return engine.rows(
            f"""SELECT {keyed_hash(subject_id_of("source_id"))} AS digest, is_alias,
                    source_id IN (SELECT source_id FROM strangers) AS is_stranger
                FROM (SELECT source_id, FALSE AS is_alias FROM withdrawn UNION ALL
                    SELECT source_id, TRUE FROM merges WHERE kept_as IN (SELECT source_id FROM withdrawn))
                CROSS JOIN erasure_key"""
        )


def _of_the_same_people(workspace: Workspace, site: Site) -> list[str]:
    """At any other site, the same id is someone else's."""

    def names(name: str) -> set[str]:
        try:
            return {*map(str.casefold, names_of(load_site(workspace.site_file(name))))}
        except CastaliaError:
            return {name.casefold()}

    own = [(sums, sketch(sums, people)) for sums, people in _populations(workspace, site.name)]
    return [
        name
        for name in workspace.site_names()
        if names(name) & {*map(str.casefold, names_of(site))}
        or any(
            theirs == sums or share_people(theirs, sketched)
            for theirs, _ in _populations(workspace, name)
            for sums, sketched in own
        )
    ]


def _populations(workspace: Workspace, site: str) -> list[tuple[list[int], int]]:
    """The `place_sums` and the number of people of each stored version."""
    stored = (stage.summary for stage in stored_stages(workspace.folder("sites", site), "events"))
    return [(each.facts["place_sums"], total(each.counts["people"], "people")) for each in stored]


def _scrub_site(workspace: Workspace, name: str, erased: Erased) -> None:
    folder = workspace.folder("sites", name)
    with (
        workspace.scratch(name) as scratch,
        closing(open_engine(scratch, Compute(), scratch)) as engine,
    ):
        erased.load(engine)
        for kind in STAGES:
            for stage in stored_stages(folder, kind):
                if not stage.is_built:  # nothing would read it again
                    stage.discard(scratch)
                    continue
                OPENERS[kind](engine, stage.data)
                if find_erased(engine, EVERYONE[kind]):
                    with tempfile.TemporaryDirectory(dir=scratch) as aside:
                        _scrub_stage(engine, kind, stage, Stage(Path(aside, "draft")))
        clear_abandoned(folder, ASIDE)
        for derived in filter(Path.exists, (folder / name for name in DERIVED)):
            derived.rename(scratch / derived.name)


def _scrub_stage(engine: Engine, kind: str, stage: Stage, draft: Stage) -> None:
    record = stage.record
    shutil.copytree(stage.folder, draft.folder, copy_function=os.link)
    if kind == "events":
        scrub_events(engine, draft.data)
    else:
        scrub_tables(engine, stage.data, draft.data)
    if kind == "splits":
        trained = "(SELECT subject_id FROM train UNION ALL SELECT subject_id FROM validation)"
        record[LOST] = record.get(LOST) or engine.count(f"{trained} WHERE {IS_GONE}") > 0
    stage.commit(draft, record)


def _lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.folder("erased") / "lock", is_singleton=True)
