"""Calls the reference Delphi code. `peer_delphi.py` runs this in the reference's folder.

python delphi_side.py logits|sample|auc CHECKPOINT OUT [PEOPLE]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path.cwd()))  # its `model`, not Castalia's

import numpy as np
import pandas as pd
import torch
from utils import get_batch, get_p2i

from model import Delphi, DelphiConfig

YEAR, DEATH, NO_EVENT = 365.25, 1269, 1


def batch(people: int | None, **options: object) -> tuple[torch.Tensor, ...]:
    rows = np.fromfile("data/ukb_simulated_data/val.bin", np.uint32).reshape(-1, 3).astype(np.int64)
    index = get_p2i(rows)
    return get_batch(range(people or len(index)), rows, index, select="left", **options)


@torch.no_grad()
def logits(network: Delphi, out: str, people: int | None) -> None:
    tokens, ages, targets, target_ages = given = batch(people, padding="random")
    results = [network(*given, validation_loss_mode=mode) for mode in (False, True)]
    np.savez(
        out,
        tokens=np.column_stack([tokens, targets[:, -1]]),
        ages=np.column_stack([ages, target_ages[:, -1]]),
        logits=results[0][0],
        losses=[float(sum(loss.values())) for _, loss, _ in results],
    )


def sample(network: Delphi, out: str, people: int | None) -> None:
    """At most 30 new tokens from age 60, up to 80."""
    tokens, ages, *_ = batch(people, block_size=96)
    later = ages > 60 * YEAR
    tokens, ages = tokens.masked_fill(later, 0), ages.masked_fill(later, -10_000)
    order = ages.argsort(dim=1, stable=True)
    tokens = torch.column_stack([tokens.gather(1, order), torch.full([len(ages)], NO_EVENT)])
    ages = torch.column_stack([ages.gather(1, order), torch.full([len(ages)], 60 * YEAR)])
    diagnoses = 0
    for own, own_ages in zip(tokens.split(128), ages.split(128), strict=True):
        used = int((own > 0).sum(1).max())
        futures, *_ = network.generate(
            own[:, -used:], own_ages[:, -used:], 30, 80 * YEAR, termination_tokens=[DEATH]
        )
        diagnoses += int((futures[:, used:] > NO_EVENT).sum())
    Path(out).write_text(f"{diagnoses / len(tokens):.1f}")


def auc(network: Delphi, out: str, people: int | None) -> None:
    from evaluate_auc import evaluate_auc_pipeline

    labels = pd.read_csv("delphi_labels_chapters_colours_icd.csv")
    given = batch(people, block_size=80, padding="random")
    evaluate_auc_pipeline(network, given, None, labels)[1].to_csv(out)


if __name__ == "__main__":
    what, file, out, *people = sys.argv[1:]
    checkpoint = torch.load(file, "cpu")
    network = Delphi(DelphiConfig(**checkpoint["model_args"])).eval()
    network.load_state_dict(checkpoint["model"])
    {"logits": logits, "sample": sample, "auc": auc}[what](
        network, out, *[*map(int, people), None][:1]
    )
