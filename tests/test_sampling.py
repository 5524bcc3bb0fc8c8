"""Futures, and risks by simulation."""

import math
from collections import Counter
from datetime import date

import meds
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import castalia
from castalia import InputError
from model import sampling, walk
from model.delphi.network import DelphiNetwork
from model.errors import ModelError
from model.packing import Packing
from model.sampling import sample, simulated_risks
from model.shape import Shape
from tests.conftest import command
from tests.lives import RATES, REPEATING, VOCABULARY, lives, network

MAN = {1: [(0, "sex_male")]}


def events(net, people, days, futures, seed=0):
    age = np.full(len(people), 20_000)
    return [
        (
            batch.people[future // len(batch.copies)],
            batch.copies[future % len(batch.copies)],
            token,
            day,
        )
        for batch in sample(net, people, age, age + days, futures, seed)
        for future, token, day in zip(batch.future, batch.token, batch.age, strict=True)
    ]


class Rereading:
    """In place of the cache: every token of every life is read again at each step."""

    def __init__(self, transformer, history):
        self.transformer, self.history = transformer, history

    def read(self, tokens, ages, lengths, added=None):
        each = list(zip(tokens.split(lengths.tolist()), ages.split(lengths.tolist()), strict=True))
        self.lives = each
        states, self.lives = self.states(), [each[n] for n in self.history]
        return states

    def keep(self, rows):
        self.lives = [self.lives[row] for row in rows]

    def extend(self, tokens, ages):
        self.lives = [
            (torch.cat([before, token[None]]), torch.cat([earlier, age[None]]))
            for (before, earlier), token, age in zip(self.lives, tokens, ages, strict=True)
        ]
        return self.states()

    def states(self):
        lengths = np.array([len(tokens) for tokens, _ in self.lives])
        packing = Packing(lengths, torch.device("cpu"), self.transformer.shape.window)
        flat = map(torch.cat, zip(*self.lives, strict=True))
        return self.transformer(*flat, packing.attend)[lengths.cumsum() - 1]


def delphi(vocabulary, window):
    torch.manual_seed(0)
    net = DelphiNetwork(vocabulary, Shape(2, 16, 2, window=window)).eval()
    for weight in net.transformer.blocks.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    net.transformer.embedding.weight.data.normal_(std=0.2)[:, 0] = -1.6
    net.transformer.embedding.weight.data[net.rows[3], 0] = -2.4  # death
    net.transformer.age_encoding.mix.weight.data[0, -1] = 20
    return net


@pytest.mark.parametrize("window", [8, 256])
@pytest.mark.parametrize("make", [network, delphi])
def test_cached_and_uncached_sampling_agree(monkeypatch, make, window):
    net = make(vocabulary=REPEATING, window=window)
    if make is network:
        for weight in (net.head_out.weight, net.lasting.weight, net.fading.weight):
            weight.data *= 0.1
        net.transformer.embedding.weight.data *= 0.3
        net.bias.data[-1], net.company.bias.data[0] = -2.5, -1
    habits = {
        n: [(0, "sex_male"), *((99 * d, "bmi_high") for d in range(1, n))] for n in (1, 5, 30)
    }
    people = lives(habits, vocabulary=REPEATING)
    cached = events(net, people, 4000, 5)
    monkeypatch.setattr(walk, "Cache", Rereading)
    assert cached == events(net, people, 4000, 5)
    lengths = Counter(row[:2] for row in cached).values()
    assert min(lengths) < 16 < max(lengths)  # some left the batch, and the cache had to grow


def test_futures_at_constant_rates_have_their_closed_form():
    net, futures = network(constant=True), 20_000
    by_hand = [r / (r + 0.1) * -math.expm1(-(r + 0.1) * 4) for r in (0.4, 0.3, 0.2)]
    by_hand.append(-math.expm1(-0.4))
    found = events(net, lives(MAN), 1461, futures)
    assert np.bincount([row[2] for row in found]) / futures == pytest.approx(by_hand, abs=0.012)
    integrated = simulated_risks(net, lives(MAN), np.array([20_000]), 1461, futures, 0)
    assert integrated[0] == pytest.approx(by_hand, abs=0.012)


def test_a_future_keeps_the_rules():
    woman = lives({1: [(0, "sex_female"), (9, "E11")]})
    futures = {}
    for _, future, token, day in events(network(constant=True), woman, 3000, 500):
        futures.setdefault(future, []).append(VOCABULARY.tokens[token])
        assert 20_000 < day <= 23_000
    assert set(map(tuple, futures.values())) == {("I21",), ("death",), ("I21", "death")}


def test_diagnoses_share_days_at_unchanged_rates():
    net = network(constant=True, vocabulary=REPEATING)
    net.company.bias.data.fill_(math.log(0.25))  # 1.25 diagnoses a day, on average
    net.bias.data[-1] = -30
    found = events(net, lives(MAN, vocabulary=REPEATING), 1461, 4000)
    assert len(found) / 4000 / 4 == pytest.approx(sum(RATES.values()) - 0.1, rel=0.03)
    assert len(found) / len({(row[1], row[3]) for row in found}) == pytest.approx(1.25, rel=0.03)
    assert len(set(found)) == len(found)


def test_a_future_that_runs_away_is_refused(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_NEW_TOKENS", 50)
    net = network(constant=True, vocabulary=REPEATING)
    net.bias.data[1] = 6
    with pytest.raises(ModelError, match="limit of 50 tokens"):
        events(net, lives(MAN, vocabulary=REPEATING), 1000, 3)


def test_simulation_agrees_with_the_horizon_head_by_chapter(demo, tmp_path):
    sums = []
    for futures in (None, 4):
        file = castalia.predict(
            demo / "bundle", demo / "sites/north.toml", tmp_path / "r.parquet", at="2018-12-31",
            horizon="3y", futures=futures, workspace=demo.parent / "castalia-workspace",
        ).file  # fmt: skip
        risks = pq.read_table(file).to_pandas()
        sums.append(risks.groupby(risks.token.str[0]).risk.sum().to_dict())
    assert sums[1] == pytest.approx(sums[0], rel=0.1)
    assert sums[1] != sums[0]


def test_synthetic_lives_are_meds_and_build_again(demo, site):
    sampled = castalia.sample(demo / "bundle", out=site.extract, people=300, until_age=80)
    files = list(site.extract.glob("data/*.parquet"))
    for file in files:
        meds.DataSchema.validate(pq.read_table(file))
    meds.CodeMetadataSchema.validate(pq.read_table(site.extract / meds.code_metadata_filepath))
    tokens = site.set(source="meds").tokens()
    assert (sampled.futures, len(tokens)) == (300, sampled.events)
    assert {row["sex"] for row in site.table("subjects")} == {"female", "male"}
    assert max(row["last_day"] for row in site.table("follow_up")) == date(2020, 1, 1)
    again = castalia.sample(demo / "bundle", out=site.folder / "again", people=300, until_age=80)
    assert pq.read_table(again.folder / "data") == pq.read_table(site.extract / "data")


def test_futures_of_a_sites_people_start_from_their_past(demo, site):
    site.set(cohort={"data_end": date(2015, 12, 31)}).omop(
        condition="person | date | code \n 1 | 2009-05-05 | ICD10/I21 \n 1 | 2011-05-05 | ICD10/E11",
        period=[{"person": n, "date": "2000-01-01", "end": "2022-12-31"} for n in (1, 2)],
    )
    out = site.folder / "futures"
    castalia.sample(
        demo / "bundle",
        site.file,
        out=out,
        age=60,
        horizon="10y",
        futures=20,
        workspace=site.workspace,
    )
    futures = pq.read_table(out / "metadata/futures.parquet").to_pylist()
    assert {(row["source_id"], row["first_day"]) for row in futures} == {("1", date(2010, 1, 1))}
    assert [row["future"] for row in futures] == list(range(20))
    rows = pq.read_table(out / "data").to_pylist()
    past = [row["code"] for row in rows if row["subject_id"] == 7 and not row["sampled"]]
    assert past == ["GENDER//F", "MEDS_BIRTH", "ICD10/I21"]
    years = {row["time"].year for row in rows if row["sampled"]}
    assert 2010 <= min(years) < max(years) < 2020
    assert out.stat().st_mode & 0o077 == 0


def test_a_typed_history_gives_the_risks_of_the_same_record(demo, site):
    site.set(cohort={"data_end": date(2015, 12, 31)}).omop(
        condition="person | date | code \n 1 | 2002-01-01 | ICD10/E11",
        period=[{"person": 1, "date": "2000-01-01", "end": "2022-12-31"}],
    )
    file = site.folder / "r.parquet"
    castalia.predict(demo / "bundle", site.file, file, at="2010-01-01", workspace=site.workspace)
    recorded = {row["token"]: row["risk"] for row in pq.read_table(file).to_pylist()}
    typed = castalia.predict_history(demo / "bundle", "e11.9@52, Female; E14@55", age=60)
    assert {row.token: row.risk for row in typed} == pytest.approx(recorded)
    printed = command("predict", demo / "bundle", "--history", "female E11@52", "--age", 60).stdout
    assert f"{typed[0].risk:.2%}  {typed[0].token}" in printed.splitlines()[1]


@pytest.mark.parametrize(
    ("history", "options", "message"),
    [("E11@50", {}, "one of female"), ("male female", {}, "one of female"),
     ("male E11", {}, "no age"), ("male E11@61", {}, "after the age"), ("male E11@x", {}, "cannot be read"),
     ("male death@50", {}, "no future"), ("male diabetes@50", {}, "Did you mean E1"),
     ("male", {"age": 130}, r"trained on: \d+ to \d+"), ("male", {"age": math.nan}, "trained on"),
     ("male", {"horizon": "11y"}, "1 to 3,653 days"), ("male", {"futures": 0}, "above 0")],
)  # fmt: skip
def test_what_cannot_be_asked_is_refused(demo, history, options, message):
    with pytest.raises(InputError, match=message):
        castalia.predict_history(demo / "bundle", history, **{"age": 60} | options)
