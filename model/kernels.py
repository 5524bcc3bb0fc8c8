"""Three operations whose stock CPU kernels are slow in training a narrow network. A GPU keeps its own."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

LONGEST_BY_HAND, WIDEST_BY_HAND = 64, 15  # beyond these, fused attention wins
LINEAR, CUBIC = math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715


def dropout(x: Tensor, rate: float) -> Tensor:
    """Drawing the random numbers is the cost, so each draw serves four elements."""
    if not rate or x.is_cuda:
        return functional.dropout(x, rate)
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: x.numel()].view(x.shape) >= round((rate - 0.5) * 2**16)
    return x * kept.view(torch.uint8).to(x.dtype).div_(1 - rate)


def attention(mixed: Tensor, mask: Tensor | None, rate: float) -> Tensor:
    """From [life, place, query key or value, head, feature] to the same without its third axis.

    It is causal, unless there is a `mask` to add to the scores.
    """
    places, features = mixed.shape[1], mixed.shape[4]
    is_small = places <= LONGEST_BY_HAND and features <= WIDEST_BY_HAND
    if mixed.is_cuda or not (is_small and mixed.requires_grad):
        query, key, value = (part.transpose(1, 2) for part in mixed.unbind(2))
        return functional.scaled_dot_product_attention(
            query, key, value, mask, rate, is_causal=mask is None
        ).transpose(1, 2)
    if mask is None:
        mask = torch.full((places, places), -math.inf).triu(1)
    # With places innermost, no product has rows as short as a narrow head.
    query, key, value = (part.permute(0, 2, 3, 1).contiguous() for part in mixed.unbind(2))
    scores = (key.mT @ (query * features**-0.5)).add_(mask.mT.contiguous())
    return (value @ dropout(scores.softmax(2), rate)).permute(0, 3, 1, 2)


def gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh" and x.requires_grad and not x.is_cuda:
        return _TanhGelu.apply(x)
    return functional.gelu(x, approximate=approximate)


class _TanhGelu(torch.autograd.Function):
    """Its tanh is a sigmoid, which is quicker, and is kept for the gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        gate = torch.addcmul(x.new_tensor(LINEAR), x, x, value=CUBIC).mul_(x).sigmoid_()
        context.save_for_backward(x, gate)
        return x * gate

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        x, gate = context.saved_tensors
        inner = torch.addcmul(x.new_tensor(LINEAR), x, x, value=3 * CUBIC).mul_(x)
        return torch.ops.aten.sigmoid_backward(inner, gate).add_(gate).mul_(gradient)
