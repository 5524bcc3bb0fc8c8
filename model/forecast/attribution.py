"""Integrated gradients: what each reading adds to the forecast made at a person's last visit."""

import numpy as np
import torch
from torch import Tensor

from model.forecast.network import Forecaster
from model.forecast.visits import Visits

STEPS = (8, 32, 128)
TOLERANCE = 0.02


def attributions(network: Forecaster, one: Visits, lead: int) -> tuple[np.ndarray, float]:
    """[visit, feature] in the target's unit, and the change in the forecast that they should sum to.

    The change is from the same visits with every reading at its mean in training.
    """
    from captum.attr import IntegratedGradients

    values, mask, context = network.eval().requires_grad_(False).tables(one)

    def forecast(some: Tensor) -> Tensor:
        rest = (table.expand(len(some), -1, -1) for table in (mask, context))
        return network(some, *rest)[:, -1, lead] * network.scale[0]

    change = float(forecast(values) - forecast(torch.zeros_like(values)))
    for steps in STEPS:
        shares = IntegratedGradients(forecast).attribute(
            values, n_steps=steps, internal_batch_size=32
        )
        if abs(float(shares.sum()) - change) <= TOLERANCE / 2 * abs(change):
            break
    return shares[0].detach().cpu().numpy(), change
