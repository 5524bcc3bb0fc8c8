"""What reads a sequence of visits. Each state must depend on no later visit."""

import os
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from model.errors import ModelError


class Recurrent(nn.Module):
    width = 64

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(self.width, self.width, batch_first=True)

    def forward(self, visits: Tensor) -> Tensor:
        return self.lstm(visits)[0]


class LanguageModel(nn.Module):
    """It takes vectors in place of words, so its table of words is dropped."""

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        self.model = _load(name, pretrained)
        self.width = self.model.get_input_embeddings().embedding_dim
        self.model.set_input_embeddings(nn.Embedding(1, self.width).requires_grad_(False))
        if not self._is_causal():
            raise ModelError(f"{name} looks at later visits too. Choose a causal language model.")

    def forward(self, visits: Tensor) -> Tensor:
        return self.model(inputs_embeds=visits, use_cache=False).last_hidden_state

    @torch.no_grad()
    def _is_causal(self) -> bool:
        if self.model.config.is_encoder_decoder:
            return False
        both = torch.randn(2, 2, self.width)
        both[1, 0] = both[0, 0]
        first, second = self.eval()(both)[:, 0]
        return torch.allclose(first, second, atol=1e-4)


def demand_extra() -> None:
    if not all(map(find_spec, ["transformers", "captum"])):
        raise ModelError('Forecasts are an extra. Run: pip install "castalia[language]"')


def _load(name: str, pretrained: bool) -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from transformers import AutoConfig, AutoModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    options: dict[str, Any] = {"trust_remote_code": False, "dtype": torch.float32}
    try:
        if pretrained:
            return AutoModel.from_pretrained(name, use_safetensors=True, **options)
        return AutoModel.from_config(
            AutoConfig.from_pretrained(name, trust_remote_code=False), **options
        )
    except (OSError, ValueError) as error:
        raise ModelError(
            f"The model {name} cannot be loaded: {str(error).splitlines()[0]}\nOffline, give the"
            " folder that holds its config.json and model.safetensors."
        ) from None
