"""Castalia beside the reference Delphi code, on that code's synthetic lives.

    python benchmarks/peer_delphi.py REFERENCE CHECKPOINT [same] [training] [sampling] [accuracy] [auc]

REFERENCE is a checkout of gerstung-lab/Delphi at 770b87ae, and CHECKPOINT what its demo run wrote.
The reference runs in this Python; `auc` also needs scipy and tqdm.
"""

import argparse
import re
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import torch
from measure import CASTALIA, Run, measure

from model.bundle import Bundle
from model.sequences import Sequences

DEMO_STEPS = 5000
SITE = """name = "{0}"
source = "delphi-bin"
path = "{0}"
delphi-bin.followed_to_age = 80
cohort.cutoff = {{ age = 60 }}
"""


def seconds_a_step(reference: Path, *options: str) -> float:
    """Of the reference's demo run: the median of ten steps, after four to warm up."""
    with tempfile.TemporaryDirectory() as out:
        command = ["train.py", "config/train_delphi_demo.py", f"--out_dir={out}", *options]
        run = measure([sys.executable, *command, "--max_iters=13", "--log_interval=1"], reference)
    return median(map(float, re.findall(r"time ([\d.]+)ms", run.output)[4:])) / 1000


@dataclass
class Comparison:
    reference: Path
    checkpoint: Path
    folder: Path

    def __post_init__(self) -> None:
        data = self.reference / "data/ukb_simulated_data"
        for name in ("train", "val"):
            (self.folder / name).mkdir()
            for file in (f"{name}.bin", "labels.csv"):
                (self.folder / name / file).symlink_to(data / file)
            (self.folder / f"{name}.toml").write_text(SITE.format(name))
        self.ours(
            "import-delphi", self.checkpoint, "--labels", data / "labels.csv", "--out", "theirs"
        )

    def ours(self, *arguments: object) -> Run:
        return measure([CASTALIA, *arguments], self.folder)

    def theirs(self, what: str, out: str, *people: int) -> Run:
        script = Path(__file__).resolve().with_name("delphi_side.py")
        command = [sys.executable, script, what, self.checkpoint, self.folder / out, *people]
        return measure(command, self.reference)

    @cached_property
    def step(self) -> float:
        return seconds_a_step(self.reference)

    @torch.no_grad()
    def same(self) -> None:
        self.theirs("logits", "logits.npz", 256)
        theirs, network = (
            np.load(self.folder / "logits.npz"),
            Bundle.load(self.folder / "theirs").network,
        )
        person, place = np.nonzero(theirs["tokens"])
        rows, ages = theirs["tokens"][person, place], theirs["ages"][person, place]
        network.rows = torch.arange(len(network.columns))  # so that tokens are the reference's ids
        steps = Sequences(person, rows, ages.astype(float), 256)
        logits = network.logits(network.read_inputs(steps)).numpy()
        gap = np.abs(logits - theirs["logits"][person[steps.inputs], place[steps.inputs]]).max()
        print(f"Largest difference in {logits.size:,} logits: {gap:.1e}")
        for training, expected in zip((True, False), theirs["losses"], strict=True):
            loss, count = network.train(training).loss_of(steps)
            print(f"Loss {loss / count:.5f}, differing by {abs(loss / count - expected):.1e}")

    def training(self) -> None:
        without_dropout = seconds_a_step(self.reference, "--dropout=0.0")
        print(
            f"Reference: {128 / self.step:.0f} people/s, {128 / without_dropout:.0f} without dropout"
        )
        self.ours("build", "train.toml")
        for preset, people in [("delphi-2m-demo", 128), ("delphi-2m", 128), ("default", 64)]:
            options = [
                "--preset",
                preset,
                "--layers",
                12,
                "--width",
                120,
                "--out",
                preset,
                "--steps",
            ]
            short, long = (self.ours("train", "train.toml", *options, n) for n in (2, 39))
            speed = people * 37 / (long.seconds - short.seconds)
            ratios = (speed * step / 128 for step in (self.step, without_dropout))
            print(
                "{}: {:.0f} people/s, {:.2f} and {:.2f} times; {}".format(
                    preset, speed, *ratios, long
                )
            )

    def sampling(self) -> None:
        theirs = self.theirs("sample", "diagnoses", 256)
        each = (self.folder / "diagnoses").read_text()
        print(f"Reference: {256 / theirs.seconds:.1f} futures/s of {each} diagnoses; {theirs}")
        self.ours("build", "val.toml")
        options = ["--age", 60, "--until-age", 80, "--futures", 2, "--out", "futures"]
        ours = self.ours("sample", "theirs", "val.toml", *options)
        said = re.search(r"([\d,]+) futures.* with ([\d,]+)", ours.output)
        futures, events = (int(number.replace(",", "")) for number in said.groups())
        speed, ratio = futures / ours.seconds, futures / ours.seconds * theirs.seconds / 256
        print(
            f"Castalia: {speed:.0f} futures/s of {events / futures:.1f}, {ratio:.0f} times; {ours}"
        )

    def accuracy(self) -> None:
        minutes = DEMO_STEPS * self.step / 60 / 10
        run = self.ours("train", "train.toml", "--out", "ours", "--minutes", minutes)
        print(f"A tenth of the demo run is {minutes:.1f} minutes. Training took {run}")
        tables = []
        for bundle in ("theirs", "ours"):
            self.ours("validate", bundle, "val.toml", "--out", f"report-{bundle}")
            tables.append(
                pd.read_csv(self.folder / f"report-{bundle}/metrics.csv", index_col="token")
            )
        for column in ("auc", "next_event_auc"):
            both = pd.concat(
                [table[column] for table in tables], axis=1, keys=["theirs", "ours"]
            ).dropna()
            print(f"Mean {column} of {len(both)} diseases:", both.mean().round(4).to_dict())

    def auc(self) -> None:
        theirs = self.theirs("auc", "auc.csv")
        self.ours("export", "val.toml", "tokens", "--out", "tokens.parquet")
        script = Path(__file__).resolve().with_name("next_event.py")
        ours = measure(
            [sys.executable, script, "theirs", "tokens.parquet", "ours.csv"], self.folder
        )
        reference = pd.read_csv(self.folder / "auc.csv")
        reference.index = reference["name"].str.split().str[0].replace("Death", "death")
        both = reference.join(
            pd.read_csv(self.folder / "ours.csv", index_col=0), how="inner"
        ).dropna(subset="ours")
        print(f"Mean AUC of {len(both)} diseases: {both.auc.mean():.4f} and {both.ours.mean():.4f}")
        print(f"Reference {theirs}; Castalia {ours}; {theirs.seconds / ours.seconds:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument(
        "parts", nargs="*", default=["same", "training", "sampling", "accuracy", "auc"]
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(args.reference.resolve(), args.checkpoint.resolve(), Path(folder))
        for part in args.parts:
            getattr(comparison, part)()


if __name__ == "__main__":
    main()
