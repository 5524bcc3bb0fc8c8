"""Reading a checkpoint that the reference code wrote."""

import re
from collections.abc import Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from torch import Tensor

from model.delphi.network import NO_EVENT_ROW, PADDING_ROW, DelphiNetwork
from model.errors import ModelError
from model.shape import Shape
from model.vocabulary import Vocabulary

# The reference's names for weights, and ours.
NAMES = {
    "wte": "embedding",
    "wae.linear": "age_encoding.mix",
    "ln_f": "final_norm",
    "ln_1": "before_attention",
    "attn.c_attn": "query_key_value",
    "attn.c_proj": "attention_out",
    "ln_2": "before_mlp",
    "mlp.c_fc": "mlp_in",
    "mlp.c_proj": "mlp_out",
}
WEIGHT = re.compile(r"(?:_orig_mod\.)?transformer\.(?:h\.(\d+)\.)?(.+)\.weight")


def import_network(
    file: Path, vocabulary: Vocabulary, tokens: Sequence[str | None]
) -> DelphiNetwork:
    """`tokens` is what each embedding stands for. One that stands for none predicts no event."""
    settings, stored = _load(file)
    if settings.get("bias"):
        raise ModelError(f"{file} has biases, which the published network does not.")
    if (size := settings.get("vocab_size")) != len(tokens):
        raise ModelError(f"{file} has {size} tokens, but the labels have {len(tokens)} lines.")
    try:
        shape = Shape(settings["n_layer"], settings["n_embd"], settings["n_head"], gelu="tanh")
        if shape.heads < 1 or shape.width % shape.heads:
            raise ModelError(f"In {file}, {shape.heads} heads do not divide the width.")
        network = DelphiNetwork(vocabulary, shape, size)
        network.transformer.load_state_dict(_renamed(stored))
    except KeyError, TypeError, RuntimeError:
        raise ModelError(f"The weights in {file} are not those of a Delphi network.") from None
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise ModelError(f"Some weights in {file} are not finite.")

    outcomes, ids = network.outcomes, {token: i for i, token in enumerate(vocabulary.tokens)}
    network.rows[:-1] = PADDING_ROW
    for row, token in enumerate(tokens):
        if token is None:
            network.columns[row] = outcomes
        else:
            network.rows[ids[token]] = row  # of two, the later one, as the reference's data have it
            network.columns[row] = ids[token] if ids[token] < outcomes else outcomes + 1
    network.columns[PADDING_ROW], network.columns[NO_EVENT_ROW] = outcomes + 1, outcomes
    return network.eval()


def _load(file: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        # This reads tensors and plain values, and calls nothing that the file names.
        checkpoint = torch.load(file, "cpu", weights_only=True)
    except UnpicklingError:
        raise ModelError(
            f"{file} is damaged, or holds more than tensors and plain values, so it is not read."
        ) from None
    except RuntimeError, EOFError, KeyError, IndexError, ValueError:
        raise ModelError(f"{file} is not a whole PyTorch checkpoint.") from None
    parts = ("model_args", "model")
    if not (
        isinstance(checkpoint, dict) and all(isinstance(checkpoint.get(p), dict) for p in parts)
    ):
        raise ModelError(f"{file} lacks the `model_args` and `model` that Delphi's train.py saves.")
    return checkpoint["model_args"], checkpoint["model"]


def _renamed(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    found = ((WEIGHT.fullmatch(name), tensor) for name, tensor in stored.items())
    return {
        f"{f'blocks.{match[1]}.' if match[1] else ''}{NAMES[match[2]]}.weight": tensor
        for match, tensor in found
        if match
    }
