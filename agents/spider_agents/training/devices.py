"""Where a trainer computes: its device and precision, its threads, and the processes of `torchrun`."""

import collections
import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

import loky
import torch
from llvmlite import binding
from torch import Tensor, distributed

from spider_gym import checks
from spider_gym.checks import UsageError

T = TypeVar("T")
R = TypeVar("R")
PRECISIONS = ("auto", "float32", "bfloat16")
_MAX_CPU_THREADS, _MAX_HOST_THREADS = 4, 16
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory")


def choose_device(name: str) -> torch.device:
    """The device of that name, tried once; "auto" is the first that works. Under `torchrun`, "cuda" is this rank's."""
    is_one_of_many = Processes().count > 1
    if name == "auto" and is_one_of_many:  # All processes must choose alike.
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("mps") and is_one_of_many:
        raise UsageError("processes cannot share gradients on mps: leave out torchrun, or give --device cpu")
    if name == "auto":
        for candidate, present in (("cuda", torch.cuda.is_available()), ("mps", torch.backends.mps.is_available())):
            try:
                if present:
                    return choose_device(candidate)
            except UsageError as error:
                warnings.warn(f"auto passes over {candidate}, as {str(error).rpartition(':')[0]}", stacklevel=2)
        return torch.device("cpu")
    try:
        device = torch.device(name)
        if device.type == "cuda":  # Touching plain "cuda" first would open a context on GPU 0 in every process.
            index = device.index
            if index is None and "LOCAL_RANK" in os.environ:
                index = int(os.environ["LOCAL_RANK"]) % max(torch.cuda.device_count(), 1)
            elif index is None:
                index = torch.cuda.current_device()
            torch.cuda.set_device(device := torch.device("cuda", index))
        if device.type != "cpu":
            _rehearse(device)
    except (RuntimeError, AssertionError, AttributeError, ImportError, TypeError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise UsageError(f"torch cannot use the device {name!r} ({reason}): give cpu, or auto") from None
    return device


@torch.inference_mode(False)
@torch.enable_grad()
def _rehearse(device: torch.device) -> None:
    """The operations of an update that a device or an older system is likeliest to lack."""
    values = torch.ones(2, device=device, requires_grad=True)
    rows = torch.zeros(2, dtype=torch.int32, device=device).cumsum(0, dtype=torch.int32)
    highest = values.new_zeros(1).scatter_reduce_(0, rows.long(), values.detach(), "amax")
    torch.autograd.backward(
        highest.index_add(0, rows, values.index_select(0, rows)).scatter_add(0, rows.long(), values)
    )
    torch.optim.Adam([values], fused=True).step()
    values.cpu()


@contextlib.contextmanager
def out_of_memory_names(flag: str | None) -> Iterator[None]:
    """Inside, running out of memory is the user's to mend by `flag`, if there is one. Only CUDA has a class for it."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        said = any(words in str(error) for words in _OUT_OF_MEMORY)
        if flag is None or not (said or isinstance(error, torch.OutOfMemoryError | MemoryError)):
            raise
        raise UsageError(f"training ran out of memory: give a smaller {flag}") from None


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """The name "auto" gives bfloat16 where the hardware has it."""
    if checks.one_of("precision", name, PRECISIONS) == "auto":
        on_cpu = device.type == "cpu" and binding.get_host_cpu_features().get("avx512bf16")
        has_it = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else on_cpu
        name = "bfloat16" if has_it else "float32"
    return torch.bfloat16 if name == "bfloat16" else torch.float32


def thread_count(wanted: int | None, device: torch.device) -> int:
    """By default this process's share of the cores. `torchrun` sets OMP_NUM_THREADS to 1, so there that is ignored."""
    if wanted is not None:
        return wanted
    cores = torch.get_num_threads()
    if Processes.is_launched():
        cores = max(cores, loky.cpu_count() // int(os.environ["LOCAL_WORLD_SIZE"]))
    return min(cores, _MAX_CPU_THREADS if device.type == "cpu" else _MAX_HOST_THREADS)


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Threads:
    """Shares out a trainer's threads, inside a `with`.

    The actor plays in a thread of its own, beside the learner. On the CPU each gets half of the threads. On CUDA the
    actor also has its own stream, so that waiting for its actions does not wait for the learner. Two threads on MPS can
    abort the process, so on any other device they take turns. With a device, all threads share the host's work.
    """

    def __init__(self, device: torch.device, count: int) -> None:
        self._for_torch, self.host = (max(count // 2, 1), 1) if device.type == "cpu" else (1, count)
        self._overlaps = count > 1 and device.type in ("cpu", "cuda")
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]
        # A new thread's current device is GPU 0, where pinning memory would open a context.
        begin = functools.partial(torch.cuda.set_device, device) if device.type == "cuda" else None
        self._actor, self._pool = (ThreadPoolExecutor(size, initializer=begin) for size in (1, self.host))

    def __enter__(self) -> Self:
        self._before = torch.get_num_threads()
        torch.set_num_threads(self._for_torch)
        return self

    def __exit__(self, *_: object) -> None:
        self._actor.shutdown()
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._before)

    def act(self, work: Callable[[], R]) -> Callable[[], R]:
        """Begin the actor's work, after all that the device has been given so far. The result waits for its end."""
        if not self._overlaps:
            result = work()
            return lambda: result
        if self._stream is None:
            return self._actor.submit(work).result
        self._stream.wait_stream(torch.cuda.current_stream())

        def on_its_stream() -> R:
            with torch.cuda.stream(self._stream):
                return work()

        return self._actor.submit(on_its_stream).result

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The host's work on each item, in order, with a few done ahead."""
        if self.host == 1:
            yield from map(work, items)
            return
        pending = collections.deque[Future[R]]()
        for item in items:
            pending.append(self._pool.submit(work, item))
            if len(pending) > self.host:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


class Processes:
    """The processes that `torchrun` started, as a context that joins them. Without `torchrun` there is one."""

    def __init__(self) -> None:
        self.rank, self.count = (
            (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if self.is_launched() else (0, 1)
        )
        self._owns_group = self.count > 1 and not distributed.is_initialized()

    @staticmethod
    def is_launched() -> bool:
        return distributed.is_available() and distributed.is_torchelastic_launched()

    def __enter__(self) -> Self:
        if self._owns_group:  # Waiting for the first process goes through Gloo, which has no ten-minute time-out.
            has_a_gpu_each = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])  # NCCL cannot share one.
            distributed.init_process_group("cpu:gloo,cuda:nccl" if has_a_gpu_each else "gloo")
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
