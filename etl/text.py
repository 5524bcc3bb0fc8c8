"""Text as vectors, by a pretrained sentence-transformers model."""

import hashlib
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from etl.errors import ExtractError

FILES_FETCHED = ["*.json", "*.txt", "*.model", "*.safetensors"]
# These models read only a text's beginning. Clinical words take up to three of their tokens.
TOKENS_PER_WORD = 2.5


class TextEncoder:
    def __init__(self, model: str | Path) -> None:
        """`model` is a folder, or a name at Hugging Face."""
        if not find_spec("sentence_transformers"):
            raise ExtractError('Embedding text is an extra. Run: pip install "castalia[language]"')
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import snapshot_download
        from sentence_transformers import SentenceTransformer
        from transformers import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            if not (folder := Path(model)).is_dir():
                folder = Path(snapshot_download(str(model), allow_patterns=FILES_FETCHED))
            for pickled in folder.rglob("pytorch_model.bin"):
                if not pickled.with_name("model.safetensors").exists():
                    raise ValueError(f"{pickled} is a pickle, and only safetensors are read.")
            self._model = SentenceTransformer(
                str(folder), trust_remote_code=False, model_kwargs={"use_safetensors": True}
            )
        except Exception as error:  # the hub, its HTTP client and each loader have their own
            cause = str(error).strip().partition("\n")[0]
            raise ExtractError(
                f"The text model {model} cannot be loaded: {cause}\n"
                "Offline, give the folder that holds its modules.json and model.safetensors."
            ) from None
        weights = hashlib.sha256()
        for weight in self._model.parameters():
            weights.update(weight.detach().float().cpu().numpy().tobytes())
        # Vectors of different models cannot be mixed, whatever names or folders those have.
        self.fingerprint = weights.hexdigest()[:8]

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[text, number], each of length one. A long text's is the mean of its passages'."""
        size = int((self._model.max_seq_length or 512) / TOKENS_PER_WORD)
        passages, starts = list[str](), []
        for words in map(str.split, texts):
            starts.append(len(passages))
            passages += (" ".join(words[i : i + size]) for i in range(0, len(words) or 1, size))
        each = self._model.encode(passages, normalize_embeddings=True, show_progress_bar=False)
        sums = np.add.reduceat(np.asarray(each, np.float32), starts)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)
