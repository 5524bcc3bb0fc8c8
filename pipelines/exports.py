"""What `castalia export` writes."""

import shutil
from pathlib import Path

from etl import exports
from etl.splits import SPLITS
from etl.unmapped import write_worksheet
from model.bundle import Bundle
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.outputs import check_file, check_folder, new_file, new_folder

# Each export, and the last gate that it must have passed.
NEEDS = {
    "meds": "events",
    "unmapped": "events",  # it is needed most when the tokens gate fails
    "labels": "outcomes",
    "predictions": "outcomes",
    "delphi-bin": "splits",
    "tokens": "tokens",
    "subjects": "tokens",
    **dict.fromkeys(SPLITS, "splits"),
}
FOLDERS = {
    "labels": exports.write_labels,
    "delphi-bin": exports.write_delphi,
    "meds": None,
    "predictions": None,
}


def check_export(build: Build, what: str, out: Path) -> None:
    if what not in NEEDS:
        raise InputError(f"There is no export {what!r}. Choose from {', '.join(NEEDS)}.")
    if what in FOLDERS:
        check_folder(out, f"{what} export")
    else:
        check_file(out, build.input_files(), "CSV" if what == "unmapped" else "Parquet")


def export(build: Build, what: str, out: Path, bundle: Path | None) -> None:
    build.demand(NEEDS[what])
    with new_folder(out, f"{what} export") if what in FOLDERS else new_file(out) as draft:
        if what == "meds":
            shutil.copytree(build["events"].data / "meds", draft, dirs_exist_ok=True)
        elif bundle:
            from pipelines.validation.exports import write_predictions

            write_predictions(build, Bundle.load(bundle), draft)
        elif what == "unmapped":
            write_worksheet(build.make("tokens").data, draft)
        else:
            with build.reading(NEEDS[what]) as engine:
                if write := FOLDERS.get(what):
                    write(engine, draft)
                elif what == "subjects":
                    exports.write_subjects(engine, draft)
                else:
                    exports.write_tokens(engine, what, draft)
