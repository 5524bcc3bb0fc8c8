"""Vectors from outside encoders, and notes, as inputs."""

import csv
import json
import shutil
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import castalia
from castalia import GateFailed, InputError
from etl.errors import ExtractError
from etl.settings import TEXT_MODEL
from etl.simulator import NORTH, simulate, write_omop
from etl.text import FILES_FETCHED, TextEncoder
from model.errors import ModelError
from model.hazards.network import HazardNetwork
from model.lives import Lives
from model.risk import model_risks
from model.shape import Shape
from model.vectors import changes_of_mean
from model.vocabulary import Outcome, Vocabulary
from model.walk import Start
from pipelines.refresh.drift import drift_verdict
from pipelines.refresh.ledger import Ledger
from tests.drawn import write_csv

SCANS = {"table": "scans", "id": "person", "date": "date", "vector": "e"}
NOTES = {"table": "letters", "id": "person", "date": "date", "text": "Note Text"}
VOCABULARY = Vocabulary(
    [Outcome("I21"), Outcome("death")],
    ["scan:vector"],
    {},
    vectors={"scan:vector": [[1, 0], [2, 1]]},
)


def vectors(site):
    rows = (row for row in site.events() if row["kind"] == "vector")
    return sorted((r["subject_id"], r["time"].year, json.loads(r["text_value"])) for r in rows)


def lives(*rows):
    columns = ["subject_id", "age_days", "token", "vector"]
    return Lives.from_tables(VOCABULARY, pa.table([*zip(*rows, strict=True)], columns))


def test_lists_texts_and_columns_give_the_same_events(site):
    numbers, days = [[0.5, -2.0, 1e-5], [1.0, 0.0, 3.0]], [date(2001, 1, 1), date(2002, 1, 1)]
    keys = [{"person": 1, "date": days[0]}, {"person": 2, "date": days[1]}]
    expected = [(1, 2001, numbers[0]), (2, 2002, numbers[1])]
    site.omop().set(vectors={"scan": SCANS})
    for spellings in [
        ("[0.5, -2, 1e-5]", "1 0 3"),
        ("{.5,-2.,0.00001}", "(1;0;+3)"),
        ("[np.float32(0.5), np.float32(-2), np.float32(1e-05)]", "tensor([1., 0., 3.])"),
    ]:
        site.tables(scans=[key | {"e": text} for key, text in zip(keys, spellings, strict=True)])
        assert vectors(site) == expected
    wide = [
        key | {"": 9, "E10": c, "e1": str(a).replace(".", ","), "e2": b}
        for key, (a, b, c) in zip(keys, numbers, strict=True)
    ]
    assert (
        vectors(site.tables(scans=wide).set(vectors={"scan": SCANS | {"vector": "*"}})) == expected
    )
    pq.write_table(
        pa.table({"person": [1, 2], "date": days, "e": numbers}), site.folder / "s.parquet"
    )
    beside = {"file": "s.parquet", "id": "person", "date": "date", "vector": "e"}
    assert vectors(site.set(vectors={"scan": beside})) == expected
    pq.write_table(
        pa.table({"person": [1], "date": days[:1], "e": [[7]]}), site.folder / "s.parquet"
    )
    assert vectors(site) == [(1, 2001, [7])]


@pytest.mark.parametrize(
    ("second", "error", "message"),
    [
        ("1 2 3", ExtractError, "some have 2 numbers, and some 3"),
        ("1 NaN", InputError, r"unreadable.*scans\.e"),
        ("0,1 0,2", InputError, r"unreadable.*scans\.e"),
        ("0,1", InputError, r"unreadable.*scans\.e"),
        ("1 1e39", InputError, r"unreadable.*scans\.e"),
        ("Jane Doe", InputError, r"unreadable.*scans\.e"),
    ],
)
def test_a_bad_vector_stops_the_build(site, second, error, message):
    rows = [{"person": 1, "date": "2001-01-01", "e": text} for text in ("1 2", second)]
    with pytest.raises(error, match=message) as raised:
        site.omop(scans=rows).set(vectors={"scan": SCANS}).build()
    assert "Jane" not in str(raised.value)


def test_vectors_are_accounted_for_and_follow_nobody(site):
    before = site.omop().table("follow_up")
    site.set(vectors={"scan": SCANS}, gates={}).tables(
        scans="person | date | e \n 1 | 1990-01-01 | 1 2 \n 1 | 1991-01-01 | \n 9 | 1990-01-01 | 1 2"
    )
    with pytest.raises(GateFailed, match=r"1 of 3 .* rows are of someone who is not"):
        site.build()
    site.set(gates={"max_unknown_people": 1.0})
    assert site.counts("events", "rows", "dropped")["no vector or text"] == 1
    assert site.table("follow_up") == before


def test_a_delivery_whose_past_numbers_change_is_drift(site):
    def deliver(encode, hba1c=6):
        keys = [{"person": n, "date": "2001-01-01"} for n in range(1, 41)]
        return site.omop(
            person=[{"person": n, "sex": "F", "born": 1950} for n in range(1, 41)],
            scans=[key | {"e": encode(key["person"])} for key in keys],
            measurement=[key | {"code": "LOINC/4548-4", "value": hba1c} for key in keys],
        ).build()

    site.set(vectors={"scan": SCANS}, tokens={"inputs": "measurements"})
    first = deliver(lambda n: [n, 1])
    (ledger := Ledger(first.workspace, "test")).note("taken", "", **first.delivery)
    assert drift_verdict(deliver(lambda n: [n + 0.001, 1]), ledger).passed
    for encode, hba1c, named in [
        (lambda n: [-n, 1], 6, "scan:vector"),
        (lambda n: [n], 6, "scan:vector"),
        (lambda n: [n, 1], 9, "lab:hba1c"),
    ]:
        message = drift_verdict(deliver(encode, hba1c), ledger).message()
        assert (
            f"40 of 40 (100.0%) of those compared have other numbers now, or are gone ({named})"
            in message
        )


def test_a_days_vectors_are_standardised_and_averaged():
    found = lives(
        (1, 0, "sex_male", None), (1, 9, "scan:vector", "[3,1]"), (2, 9, "scan:vector", "[1,900]"),
        (1, 5, "scan:vector", "[-1,0]"), (1, 9, "scan:vector", "[7,2]"), (2, 0, "sex_male", None),
    )  # fmt: skip
    rows, numbers = found.vectors_of("scan:vector")
    assert found.ages[rows].tolist() == [5, 9, 9]
    assert numbers.tolist() == [[-1, 0], [2, 1.5], [0, 6]]
    assert found.take(np.array([1])).vectors_of("scan:vector")[1].tolist() == [[0, 6]]
    changes = changes_of_mean(found.history.person[rows], numbers)
    assert changes.tolist() == [[-1, 0], [1.5, 0.75], [0, 6]]
    with pytest.raises(ModelError, match="of 2 numbers, and this site's have 3"):
        lives((1, 0, "sex_male", None), (1, 9, "scan:vector", "[3,1,0]"))
    with pytest.raises(ModelError, match="another encoder"):
        lives((1, 0, "sex_male", None), (1, 9, "scan:vector-0123abcd", "[3,1]"))


def test_a_vector_reaches_only_later_states_and_sampling_reads_it_too():
    torch.manual_seed(0)
    network = HazardNetwork(VOCABULARY, Shape(1, 12, 2)).eval()
    for weight in (*network.readers.parameters(), *network.head_out.parameters()):
        torch.nn.init.normal_(weight, std=0.1)
    past = [(1, 0, "sex_male", None), (1, 900, "scan:vector", "[3,1]")]
    one, other = (lives(*past, (1, 950, "scan:vector", last)) for last in ("[0,0]", "[9,-3]"))
    for first, second in zip(network.read(one), network.read(other), strict=True):
        assert torch.equal(first[:2], second[:2])
        assert not torch.allclose(first[2], second[2])
    when = np.array([[1000], [0], [30]])
    assert model_risks(network, one, *when)[0, 0] != model_risks(network, other, *when)[0, 0]
    walk = network.walk(Start(other, when[0], when[0] + 30, 1, 0))
    assert torch.allclose(walk.known[0, :-1], torch.cat(network.read(other), 1)[-1], atol=1e-5)


def with_letters_and_scans(site, seed):
    """A letter at entry foretells reflux, and a scan back pain."""
    records, rng = simulate(NORTH, 3000, seed), np.random.default_rng(seed)
    write_omop(records, site.extract, "parquet")
    found, people = records.diagnoses.to_pandas(), np.arange(3000)
    reflux, pain = (np.isin(people, found.person[found.category == c]) for c in ("K21", "M54"))
    texts = np.where(
        reflux ^ (rng.random(3000) < 0.1), "Zebulon has heartburn.", "Zebulon is well."
    )
    scans, days = rng.normal(size=(3000, 8)) + pain[:, None], records.people["entry"].to_pylist()
    for name, column, values in [("letters", "note_text", texts), ("scans", "e", scans.tolist())]:
        rows = [{"person": n + 1, "date": days[n], column: values[n]} for n in people]
        write_csv(site.extract / f"{name}.csv", rows)
    rules = {"min_cases": 10, "gap": "0d", "window": "5y"}
    return site.set(name=f"site {seed}", vectors={"scan": SCANS, "notes": NOTES}, cohort=rules)


def test_notes_and_scans_are_learnt_and_no_text_is_stored(site, tmp_path):
    def call(function, *arguments, **options):
        return function(*arguments, workspace=site.workspace, **options)

    home = with_letters_and_scans(site, 1).file
    bundle = call(castalia.train, home, tmp_path / "bundle", steps=80).bundle
    away = with_letters_and_scans(site, 2).file
    summary = call(castalia.validate, bundle, away, tmp_path / "report").summary
    assert [row["kind"] for row in summary["inputs"]] == ["notes", "scan"]
    with (tmp_path / "report/inputs.csv").open() as file:
        gains = {(row["kind"], row["token"]): float(row["gain"]) for row in csv.DictReader(file)}
    assert min(gains["notes", "K21"], gains["scan", "M54"]) > 0.1
    assert max(abs(gains["notes", "M54"]), abs(gains["scan", "K21"])) < 0.1
    assert not any("Zebulon" in str(row) for row in site.events())
    assert not [
        f for f in site.workspace.rglob("*") if f.is_file() and b"Zebulon" in f.read_bytes()
    ]
    risks = call(castalia.predict, bundle, away, tmp_path / "r.parquet", at="2020-01-01")
    person = pq.read_table(risks.file)["source_id"][0].as_py()
    why = call(castalia.explain, bundle, away, person=person, at="2020-01-01", out=tmp_path / "why")
    assert "notes:vector" in why.read_text()
    # A site that has neither can still use the bundle.
    poorer = call(castalia.predict, bundle, site.set(vectors={}).file, risks.file, at="2020-01-01")
    assert (poorer.people, risks.notes) == (risks.people, [])
    assert poorer.notes[0].endswith("has any: notes, scan.")


def test_a_long_note_is_read_to_its_end_and_a_pickle_is_refused(tmp_path):
    from huggingface_hub import snapshot_download

    shutil.copytree(snapshot_download(TEXT_MODEL, allow_patterns=FILES_FETCHED), tmp_path / "model")
    encoder, start = TextEncoder(tmp_path / "model"), "Seen today for a routine check. " * 60
    lung, skin, topic = encoder(
        [start + "Lung cancer. " * 30, start + "Eczema. " * 60, "lung cancer"]
    )
    assert lung @ topic > skin @ topic + 0.05
    (tmp_path / "model/model.safetensors").rename(tmp_path / "model/pytorch_model.bin")
    with pytest.raises(ExtractError, match="only safetensors are read"):
        TextEncoder(tmp_path / "model")
