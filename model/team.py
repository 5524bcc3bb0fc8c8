"""The processes that `torchrun` starts to train one network."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from model.errors import ModelError

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def here(cls) -> Team:
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def share(self) -> slice:
        """This process's part of a batch."""
        return slice(self.rank, None, self.size)

    @contextmanager
    def joined(self, work: object) -> Iterator[None]:
        """`work` must read the same in every process."""
        if self.size == 1:
            yield
            return
        import torch
        from torch import distributed

        if gpus := torch.cuda.is_available() and torch.cuda.device_count():
            if gpus < int(os.environ["LOCAL_WORLD_SIZE"]):
                raise ModelError(
                    f"Each process needs a GPU of its own: set --nproc-per-node to at most {gpus}."
                )
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if gpus else "gloo")
        try:
            store = distributed.PrefixStore("work", distributed.group.WORLD.get_group_store())  # type: ignore[union-attr]
            if store.compare_set("first", "", repr(work)).decode() != repr(work):
                raise ModelError(
                    "The processes have different data, options or checkpoints. Give them all the"
                    " same command and one workspace."
                )
            yield
        finally:
            distributed.destroy_process_group()

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """In place, over the processes, in one message."""
        if self.size > 1:
            import torch

            torch.distributed.all_reduce(flat := torch.cat([t.flatten() for t in tensors]))
            for tensor, total in zip(
                tensors, flat.split([t.numel() for t in tensors]), strict=True
            ):
                tensor.copy_(total.view_as(tensor))
