"""Unfinished training on disk, so that a run that was stopped goes on where it was."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save as as_bytes
from torch import Tensor, nn
from torch.optim import Optimizer


def save(
    file: Path, networks: Mapping[str, nn.Module], optimiser: Optimizer, progress: dict[str, Any]
) -> None:
    tensors = {
        f"{name}/{key}": tensor
        for name, network in networks.items()
        for key, tensor in network.state_dict().items()
    }
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{key}": tensor for key, tensor in state.items()}
    unfinished = file.with_suffix(".partial")
    unfinished.write_bytes(as_bytes(tensors, {"progress": json.dumps(progress)}))
    unfinished.replace(file)


def restore(file: Path, networks: Mapping[str, nn.Module], optimiser: Optimizer) -> dict[str, Any]:
    parts: dict[str, dict[str, Tensor]] = {}
    with safe_open(file, "pt") as stored:
        progress = json.loads(stored.metadata()["progress"])
        for path in stored.keys():  # noqa: SIM118
            part, key = path.split("/")
            parts.setdefault(part, {})[key] = stored.get_tensor(path).clone()
    for name, network in networks.items():
        network.load_state_dict(parts.pop(name))
    state = {int(index): tensors for index, tensors in parts.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return progress
