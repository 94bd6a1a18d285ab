"""Training in several processes at once, as `torchrun` starts them. Each plays games of its own."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch import distributed, nn

from spider_agents.training.run import Run, S


class Follower(Run[S]):
    """A run as every process but the first has it: it writes nothing and never validates."""

    @contextlib.contextmanager
    def _holding_folder(self) -> Iterator[None]:
        yield

    def _log(self, values: dict[str, float]) -> None:
        pass

    def _validate(self) -> None:
        pass

    def _checkpoint(self) -> None:
        pass


class Processes:
    """The processes of a run. Without `torchrun` there is one."""

    def __init__(self) -> None:
        is_launched = distributed.is_available() and distributed.is_torchelastic_launched()
        self.rank, self.count = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if is_launched else (0, 1)

    @contextlib.contextmanager
    def joined(self, device: torch.device) -> Iterator[torch.device]:
        """Wait for the others, and give this process's device: of several GPUs, it takes that of its local rank."""
        if self.count == 1:
            yield device
            return
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        self._device, is_ours = device, not distributed.is_initialized()
        if is_ours:
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield device
        finally:
            if is_ours:
                distributed.destroy_process_group()

    def shared(self, model: nn.Module) -> nn.Module:
        """The model, with its gradients averaged over the processes."""
        return model if self.count == 1 else nn.parallel.DistributedDataParallel(model)

    def agreed(self, number: float) -> float:
        """The first process's number. Their clocks differ, and all must stop after the same update."""
        if self.count == 1:
            return number
        shared = torch.tensor(number, dtype=torch.float64, device=self._device)
        distributed.broadcast(shared, 0)
        return shared.item()
