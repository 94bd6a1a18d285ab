"""Where a trainer computes: its device and precision, its threads, and the processes of `torchrun`."""

import collections
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

import torch
from llvmlite import binding
from numpy.typing import NDArray
from torch import Tensor, distributed

from spider_gym import checks
from spider_gym.checks import UsageError

T = TypeVar("T")
R = TypeVar("R")
PRECISIONS = ("auto", "float32", "bfloat16")
_MAX_USEFUL_THREADS = 4


def choose_device(name: str) -> torch.device:
    """The device of that name, tried once. Under `torchrun`, "cuda" is the GPU of this process's local rank."""
    chosen = name
    if name == "auto":
        chosen = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(chosen)
        if device.type == "cuda":  # Touching plain "cuda" first would open a context on GPU 0 in every process.
            index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
            torch.cuda.set_device(device := torch.device("cuda", index))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, AttributeError, ImportError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise UsageError(f"torch cannot use the device {name!r} ({reason}): give cpu, or auto") from None
    return device


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """The name "auto" gives bfloat16 where the hardware has it."""
    if checks.one_of("precision", name, PRECISIONS) == "auto":
        on_cpu = device.type == "cpu" and binding.get_host_cpu_features().get("avx512bf16")
        has_it = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else on_cpu
        name = "bfloat16" if has_it else "float32"
    return torch.bfloat16 if name == "bfloat16" else torch.float32


def on_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """A copy from pinned memory lets the CPU go on while it travels."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@contextlib.contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or min(before, _MAX_USEFUL_THREADS))
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Background:
    """Shares out torch's threads: half to an actor, and half to the learner. A single one does everything in turn."""

    def __init__(self, device: torch.device) -> None:
        self._threads = torch.get_num_threads()
        self._ahead = 0 if device.type == "cpu" else self._threads - 1
        self._pool = ThreadPoolExecutor(1 + self._ahead)

    def __enter__(self) -> Self:
        torch.set_num_threads(max(self._threads // 2, 1))
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads)

    def submit(self, work: Callable[..., R], *arguments: Any) -> Future[R]:
        future = self._pool.submit(work, *arguments)
        if self._threads == 1:
            future.result()
        return future

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        if not self._ahead:
            yield from map(work, items)
            return
        pending = collections.deque[Future[R]]()
        for item in items:
            pending.append(self._pool.submit(work, item))
            if len(pending) > self._ahead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


class Processes:
    """The processes that `torchrun` started, as a context that joins them. Without `torchrun` there is one."""

    def __init__(self) -> None:
        is_launched = distributed.is_available() and distributed.is_torchelastic_launched()
        self.rank, self.count = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if is_launched else (0, 1)
        self._owns_group = self.count > 1 and not distributed.is_initialized()

    def __enter__(self) -> Self:
        if self._owns_group:  # Waiting for the first process goes through Gloo, which has no ten-minute time-out.
            distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        return self

    def __exit__(self, *_: object) -> None:
        if self._owns_group:
            distributed.destroy_process_group()

    def broadcast(self, value: Any = None) -> Any:
        """The first process's value, in every process."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values, 0)
        return values[0]

    def average(self, gradients: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.count > 1:
            flat = torch.cat([gradient.flatten() for gradient in gradients]) / self.count
            distributed.all_reduce(flat)
            for gradient, mean in zip(gradients, torch.split(flat, [each.numel() for each in gradients]), strict=True):
                gradient.copy_(mean.view_as(gradient))
