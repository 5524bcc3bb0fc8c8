"""No patient's id or value reaches a log, an error, Dagster's storage or a report."""

import gzip
import re

import pytest

import castalia
from tests.conftest import command

ID, VALUE = "918273645", "Zebulon Quixote"
SOUND = [{"person": 1, "date": "2001-01-01", "code": "ICD10/A00"}] * 30
PEOPLE = [{"person": p, "sex": "F", "born": 1950} for p in (1, 2, 3, 4, 5, 6, ID)]
HEADER = "person_id,condition_concept_id,condition_start_date,condition_source_value\n"
FILLER = "1,0,2001-01-01,x\n" * 30_000


def rows(*extra):
    return lambda site: site.omop(
        person=PEOPLE, condition=SOUND + [SOUND[0] | row for row in extra]
    )


def text(content, ending=".csv"):
    def write(site):
        (site.omop(person=PEOPLE).extract / "condition_occurrence.csv").unlink()
        (site.extract / f"condition_occurrence{ending}").write_bytes(content)

    return write


BROKEN = {
    "date": rows({"person": ID, "date": VALUE}),
    "concept id": rows({"person": ID, "concept": VALUE}),
    "unknown person": rows({"person": ID + "0"}, {"person": VALUE}),
    "before birth": rows({"person": ID, "date": "1900-01-01", "source_value": VALUE}),
    "free text": rows(
        *({"person": p["person"], "code": "", "source_value": VALUE} for p in PEOPLE)
    ),
    "an id as a code": rows(*[{"person": ID, "code": "", "source_value": ID}] * 9),
    "duplicate person": lambda site: site.omop(person=PEOPLE + PEOPLE[-1:]),
    "birth": lambda site: site.omop(
        person=[*PEOPLE[:-1], {"person": ID, "sex": "F", "born": VALUE}]
    ),
    "ragged line": text(f"{HEADER}{ID},0,2001-01-01,{VALUE},more\n".encode()),
    "open quote": text(f'{HEADER}{ID},0,2001-01-01,"{VALUE}\n'.encode()),
    "no header": text(f"{ID},0,2001-01-01,{VALUE}\n".encode()),
    "late bad byte": text(f"{HEADER}{FILLER}{ID},0,2001-01-01,{VALUE}é\n".encode("latin-1")),
    "cut gzip": text(
        gzip.compress(f"{HEADER}{FILLER}{ID},0,2001-01-01,{VALUE}\n".encode())[:-9], ".csv.gz"
    ),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_markers_in_a_broken_extract_go_nowhere(site, fault, capfd):
    BROKEN[fault](site.set(gates={}))
    if fault in ("date", "ragged line"):  # a process of its own for each would take minutes
        run = command("build", site.file, "--workspace", site.workspace)
        assert run.returncode in (2, 3)
        said = run.stdout + run.stderr
    else:
        with pytest.raises(castalia.CastaliaError) as raised:
            castalia.build(site.file, workspace=site.workspace)
        said = "".join([str(raised.value), *capfd.readouterr()])
    assert "Traceback" not in said
    # All that the workspace holds, but for the person-level tables themselves.
    files = [
        f
        for f in site.workspace.rglob("*")
        if f.is_file() and "data" not in f.relative_to(site.workspace).parts
    ]
    assert any(file.suffix == ".db" for file in files)
    for content in [said.encode(), *(file.read_bytes() for file in files)]:
        assert not re.search(f"{ID}|Zebulon".encode(), content, re.I)


def test_no_sum_in_the_data_report_gives_away_a_hidden_count(site):
    people = [{"person": n, "sex": "F", "born": 1950 if n > 2 else ""} for n in range(1, 64)]
    report = castalia.build(
        site.omop(person=people, condition=[SOUND[0] | {"person": 3}]).file,
        workspace=site.workspace,
    ).report
    about_people = report.read_text().split("<h2>")[1]
    cells = re.findall(r'<td class="number">(.*?)</td>', about_people)
    assert "&lt;5" in cells
    assert all(cell == "&lt;5" or cell.endswith("0") for cell in cells)
