"""The published network against a plain reading of its formulas, and checkpoints of it."""

import math
import os

import numpy as np
import pytest
import torch
from torch.nn import functional

import castalia
from castalia import InputError
from model.bundle import Bundle
from model.delphi.network import DelphiNetwork
from model.presets import PUBLISHED
from model.sequences import NO_EVENT, Sequences
from tests.lives import REPEATING, lives

LABELS = [
    "Padding", "No event", "Female", "Male", "BMI_high", "C61 (prostate, malignant)", "O01 (mole)",
    "CXX Unknown Cancer", "E11 (diabetes)", "I21 (infarction)", "O01 Hydatidiform mole38", "Death",
]  # fmt: skip
IDS = {"no event": 1, "sex_female": 2, "sex_male": 3, "bmi_high": 4, "C61": 5, "E11": 8, "I21": 9,
       "O01": 10, "death": 11}  # fmt: skip
WIDTH, HEADS, LAYERS = 12, 3, 2


def checkpoint():
    torch.manual_seed(0)
    shapes = {"wte": (len(LABELS), WIDTH), "wae.linear": (WIDTH, WIDTH), "ln_f": (WIDTH,)}
    block = {"ln_1": (WIDTH,), "attn.c_attn": (3 * WIDTH, WIDTH), "attn.c_proj": (WIDTH, WIDTH),
             "ln_2": (WIDTH,), "mlp.c_fc": (4 * WIDTH, WIDTH), "mlp.c_proj": (WIDTH, 4 * WIDTH)}  # fmt: skip
    shapes |= {f"h.{n}.{name}": shape for n in range(LAYERS) for name, shape in block.items()}
    weights = {f"transformer.{name}.weight": 0.4 * torch.randn(s) for name, s in shapes.items()}
    # One feature is large in every state, and brings the rates down to those of real lives.
    weights["transformer.wae.linear.weight"][0, -1] = 30
    weights["transformer.ln_f.weight"][0], weights["transformer.wte.weight"][:, 0] = 1, -3.2
    sizes = {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "vocab_size": len(LABELS)}
    return {"model": weights, "model_args": sizes | {"bias": False}}


def import_into(folder, content, labels=LABELS):
    torch.save(content, folder / "ckpt.pt")
    (folder / "labels.csv").write_text("\n".join(labels))
    return castalia.import_delphi(folder / "ckpt.pt", folder / "labels.csv", folder / "bundle")


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    return import_into(tmp_path_factory.mktemp("imported"), checkpoint())


def plain_logits(life, sees):
    """In float64, a token at a time."""
    w = {name[12:-7]: weight.double() for name, weight in checkpoint()["model"].items()}

    def norm(x, name):
        return (x - x.mean()) / (x.var(correction=0) + 1e-5).sqrt() * w[name]

    states = []
    for age, token in life:
        angles = [age / 365.25 / 10_000 ** (k / WIDTH) for k in range(0, WIDTH, 2)]
        waves = torch.tensor([f(angle) for angle in angles for f in (math.sin, math.cos)]).double()
        states.append(w["wte"][IDS[token]] + w["wae.linear"] @ waves)
    for h in (f"h.{n}." for n in range(LAYERS)):
        mixed = torch.stack([w[h + "attn.c_attn"] @ norm(x, h + "ln_1") for x in states])
        query, key, value = mixed.view(len(life), 3, HEADS, -1).unbind(1)
        for i, seen in enumerate(sees):
            shares = ((key[seen] * query[i]).sum(-1) / math.sqrt(WIDTH / HEADS)).softmax(0)
            x = (
                states[i]
                + w[h + "attn.c_proj"] @ (shares[..., None] * value[seen]).sum(0).flatten()
            )
            hidden = functional.gelu(w[h + "mlp.c_fc"] @ norm(x, h + "ln_2"), approximate="tanh")
            states[i] = x + w[h + "mlp.c_proj"] @ hidden
    return torch.stack([w["wte"] @ norm(x, "ln_f") for x in states])


def plain_losses(life, training):
    sees = [
        [j for j in range(i + 1) if life[j][0] != life[i + 1][0]] or [i]
        for i in range(len(life) - 1)
    ]
    skipped = [0, 2, 3, 4] + [1] * (not training)
    for logits, seen, (_, target) in zip(
        plain_logits(life[:-1], sees), sees, life[1:], strict=True
    ):
        if IDS[target] not in skipped:
            logits[[] if training else skipped] = -math.inf
            wait, rate = (
                max(life[seen[-1] + 1][0] - life[seen[-1]][0], 1),
                1 / (1 / logits.exp().sum() + 0.1),
            )
            yield float(-logits.log_softmax(0)[IDS[target]] - rate.log() + rate * (wait + 0.1))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_the_loss_is_the_published_one(imported, training, seed):
    rng, network = np.random.default_rng(seed), Bundle.load(imported.bundle).network.train(training)
    people = [  # few distinct ages, so that there are many ties
        list(zip(np.sort(rng.integers(0, 9, n)) * 3000.0, rng.choice(list(IDS), n), strict=True))
        for n in (1, 2, 7, 12, 20)
    ]
    number = {token: i for i, token in enumerate(network.vocabulary.tokens)} | {
        "no event": NO_EVENT
    }
    rows = [(p, number[token], age) for p, life in enumerate(people) for age, token in life]
    loss, count = network.loss_of(Sequences(*map(np.array, zip(*rows, strict=True)), len(people)))
    by_hand = [each for life in people[1:] for each in plain_losses(life, training)]
    assert (count, loss.item() / count) == (len(by_hand), pytest.approx(np.mean(by_hand), abs=1e-4))


def test_risks_come_from_a_no_event_token_with_death_competing(imported):
    life = [
        (0, "sex_female"),
        (1, "no event"),
        (1096, "E11"),
        (1827.25, "no event"),
        (2192, "no event"),
    ]
    rates = 365 * plain_logits(life, [list(range(i + 1)) for i in range(5)])[-1].exp().numpy()
    death, own = rates[11], {"I21": rates[9], "O01": rates[6] + rates[10]}
    by_hand = {token: r / (r + death) * -math.expm1(-r - death) for token, r in own.items()}
    by_hand |= {"C61": 0, "death": -math.expm1(-death)}
    found = castalia.predict_history(imported.bundle, "female E11@3", age=6)
    assert {row.token: row.risk for row in found} == pytest.approx(by_hand, rel=1e-3)
    assert [note[:3] for note in imported.notes] == ["O01", "CXX"]


def test_a_batch_is_laid_out_as_published(monkeypatch):
    history = [(0, "sex_male"), (20_000, "bmi_high"), *((21_000 + n, "E11") for n in range(60))]
    life, seen = lives({1: history[:3], 2: history}, vocabulary=REPEATING), []
    network = DelphiNetwork(life.vocabulary, PUBLISHED["delphi-2m"].shape)
    monkeypatch.setattr(network, "loss_of", seen.append)
    draws = np.zeros((2, network.draws))
    draws[:, 1], draws[:, -20:] = 0.75, np.arange(20) / 20
    network.train().loss(life, draws, 0)
    network.eval().loss(life, draws, 0)
    training, checking = (steps[steps.person == 0] for steps in seen)
    assert training.age[training.token != NO_EVENT].tolist() == [0, 21_000, 20_000 + 9125]
    assert (training.token == NO_EVENT).sum() == 16  # up to the shifted token
    assert checking.age[checking.token == NO_EVENT].tolist() == [1 + 1826.25 * n for n in range(12)]
    assert (seen[1].counts[1], seen[1].age[-1]) == (49, 21_046)


def test_the_published_size():
    network = DelphiNetwork(
        lives({1: [(0, "sex_male")]}).vocabulary, PUBLISHED["delphi-2m"].shape, 1270
    )
    assert sum(weight.numel() for weight in network.parameters()) == 2_243_400


def test_an_imported_bundle_validates_against_age_and_sex_fitted_on_the_site(
    imported, demo, tmp_path
):
    result = castalia.validate(
        imported.bundle,
        demo / "sites/north.toml",
        tmp_path,
        workspace=demo.parent / "castalia-workspace",
    )
    assert result.summary["kind"] == "external"
    assert result.summary["mean_baseline_auc"]["value"] > 0.5
    assert "It was imported" in result.report.read_text()


def test_a_checkpoint_that_would_run_code_is_not_read(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="tensors and plain values"):
        import_into(tmp_path, checkpoint() | {"config": Trap()})
    assert {file.name for file in tmp_path.iterdir()} == {"ckpt.pt", "labels.csv"}


@pytest.mark.parametrize(
    ("change", "labels", "message"),
    [({"model": {}}, LABELS, "not those of a Delphi"), ({"model": 1}, LABELS, "lacks the"),
     ({}, [*LABELS, "J45"], "12 tokens, but the labels have 13"), ({}, LABELS[2:], "labels.csv")],
)  # fmt: skip
def test_what_is_not_a_delphi_checkpoint_is_refused(tmp_path, change, labels, message):
    with pytest.raises(InputError, match=message):
        import_into(tmp_path, checkpoint() | change, labels)
