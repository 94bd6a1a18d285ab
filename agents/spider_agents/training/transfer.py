"""How a batch's arrays become tensors: as they are on the CPU and CUDA, and elsewhere as few bytes in few shapes.

Packing touches no device, so any thread may do it. The thread that runs the network then uploads and expands.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from spider_agents.policy.backend import Bags
from spider_agents.policy.network import Inputs
from spider_gym.core._numba.jit import jit_entry

_PER_POSITION = ("features", "tables", "members", "top_relations")  # parts whose length follows from the batch's size
_PER_ACTION = ("rows", "actions", "commands")


def staged(array: NDArray[Any], device: torch.device) -> Tensor:
    """A tensor on the host, for `upload`. A copy from pinned memory lets the CPU go on while it travels."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory() if device.type == "cuda" else tensor


def upload(tensor: Tensor, device: torch.device, rows: int | None = None) -> Tensor:
    """A staged tensor on the device, with zeros after it up to `rows`."""
    if rows is None:
        return tensor.to(device, non_blocking=device.type == "cuda")
    room = torch.zeros((rows, *tensor.shape[1:]), dtype=tensor.dtype, device=device)
    room[: len(tensor)].copy_(tensor, non_blocking=device.type == "cuda")
    return room


def needs_packing(device: torch.device) -> bool:
    """The CPU and CUDA have `embedding_bag` and take any shape at no cost, so nothing is packed or padded for them."""
    return device.type not in ("cpu", "cuda")


def fixed_size(rows: int) -> int:
    """The next of 8, 12, 16, 24, 32 and so on. MPS compiles and keeps a graph for every shape that it meets."""
    step = 1 << max(rows.bit_length() - 2, 0)
    return max(-(-rows // step) * step, 8)


class EmbeddingBags(NamedTuple):
    """Bags as `embedding_bag` takes them."""

    indices: Tensor
    offsets: Tensor
    transposed: "EmbeddingBags | None"  # where gradients are wanted

    @classmethod
    def of(cls, bags: Bags, device: torch.device, learning: bool) -> Self:
        transposed = cls.of(bags.transposed(), device, False) if learning else None
        return cls(staged(bags.indices, device), staged(bags.offsets, device), transposed)

    def expand(self, device: torch.device, pad: bool) -> "EmbeddingBags":
        transposed = self.transposed and self.transposed.expand(device, pad)
        return EmbeddingBags(upload(self.indices, device), upload(self.offsets, device), transposed)

    def sums(self, values: Tensor) -> Tensor:
        if self.transposed is not None:
            return _Sums.apply(values, self)  # type: ignore[no-untyped-call, no-any-return]
        return functional.embedding_bag(self.indices, values, self.offsets, mode="sum", include_last_offset=True)


class _Sums(torch.autograd.Function):
    """The gradient of a sum over bags is a sum over the transposed bags, which is far faster than torch's scatter."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bags: EmbeddingBags) -> Tensor:
        ctx.transposed = bags.transposed
        return bags._replace(transposed=None).sums(values.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.transposed.sums(gradient.contiguous()), None


class EdgeBags(NamedTuple):
    """Bags as a list of edges, which needs only what every device has. Padding goes to one bag more."""

    rows: Tensor  # [E]
    bags: Tensor  # [E]
    size: int

    def sums(self, values: Tensor) -> Tensor:
        members = values.float().index_select(0, self.rows)  # A sum in bfloat16 would round at every term.
        places = self.bags[:, None].expand_as(members)  # `index_add_` would keep `members` for the backward pass.
        sums = members.new_zeros(self.size + 1, values.shape[1]).scatter_add_(0, places, members)
        return sums[: self.size].to(values.dtype)


class PackedBags(NamedTuple):
    """Each edge's row and bag, less those of the edge before. In a graph of pieces these fit in a byte each."""

    steps: Tensor  # [E, 2]
    size: int

    @classmethod
    def of(cls, bags: Bags, device: torch.device) -> Self:
        for kind in (np.int8, np.int32):
            if _write_steps(bags, steps := np.zeros((len(bags.indices) + 1, 2), kind)):
                break
        return cls(staged(steps[:-1], device), len(bags.offsets) - 1)

    def expand(self, device: torch.device, pad: bool) -> EdgeBags:
        edges, size = fixed_size(len(self.steps)), fixed_size(self.size) if pad else self.size
        rows, bags = (steps.cumsum(0, dtype=torch.int32) for steps in upload(self.steps, device, edges).int().unbind(1))
        is_padding = torch.arange(edges, device=device) >= len(self.steps)
        return EdgeBags(rows, bags.masked_fill(is_padding, size).long(), size)


@jit_entry
def _write_steps(bags: Bags, zeroed: NDArray[Any]) -> bool:
    """Returns whether every step fits. Counting the bags that end at each edge spares a loop as short as a bag."""
    fits, before = True, 0
    for at in range(len(bags.indices)):
        zeroed[at, 0] = step = bags.indices[at] - before
        fits &= zeroed[at, 0] == step
        before = bags.indices[at]
    for end in bags.offsets[1:]:
        zeroed[np.uint64(end), 1] = step = zeroed[np.uint64(end), 1] + 1
        fits &= (zeroed[np.uint64(end), 1] == step) | (end == len(bags.indices))
    return fits


def _packed_bags(bags: Bags, device: torch.device) -> EmbeddingBags | PackedBags:
    if needs_packing(device):
        return PackedBags.of(bags, device)
    return EmbeddingBags.of(bags, device, torch.is_grad_enabled())


def bags_on(device: torch.device, bags: Bags) -> EmbeddingBags | EdgeBags:
    """Bags on the device, with as many sums as they have bags."""
    return _packed_bags(bags, device).expand(device, pad=False)


class _Nibbles(NamedTuple):
    """Features under 16, two to a byte."""

    pairs: Tensor  # [N, F / 2]

    @classmethod
    def of(cls, features: NDArray[np.uint8], device: torch.device) -> Self:
        pairs = np.empty((len(features), features.shape[1] // 2), np.uint8)
        _pair_up(features.reshape(-1).view("<u2"), pairs.reshape(-1))
        return cls(staged(pairs, device))

    def expand(self, device: torch.device, precision: torch.dtype) -> Tensor:
        pairs = upload(self.pairs, device, fixed_size(len(self.pairs))).to(precision)  # bfloat16 holds a byte exactly.
        second = (pairs / 16).floor()
        return torch.stack([pairs - 16 * second, second], 2).flatten(1)


@jit_entry
def _pair_up(words: NDArray[np.uint16], pairs: NDArray[np.uint8]) -> None:
    for at in range(len(pairs)):
        pairs[at] = words[at] & 0x0F | words[at] >> 4 & 0xF0


class PackedInputs:
    """A network's inputs on the host, ready for one device. With gradients on, they serve the backward pass too."""

    def __init__(self, inputs: Inputs, size: int, device: torch.device) -> None:
        self._kind, self._device, self._pads = type(inputs), device, needs_packing(device)
        if self._pads:
            inputs = _with_fixed_actions(inputs, size)
        self._parts = {name: self._packed(part) for name, part in inputs._asdict().items()}

    def _packed(self, part: Any) -> Any:
        if isinstance(part, Bags):  # A network that has no use for some gives them no rows.
            return _packed_bags(part, self._device) if part.rows else None
        return _Nibbles.of(part, self._device) if self._pads and part.dtype == np.uint8 else staged(part, self._device)

    @property
    def nbytes(self) -> int:
        """How much a device is sent."""
        sent = (part[0] if isinstance(part, tuple) else part for part in self._parts.values() if part is not None)
        return sum(tensor.nbytes for tensor in sent)

    def expand(self, precision: torch.dtype) -> Any:
        """The inputs as tensors on the device, with their features in `precision`."""
        return self._kind(**{name: self._expanded(name, part, precision) for name, part in self._parts.items()})

    def _expanded(self, name: str, part: Any, precision: torch.dtype) -> Any:
        pad = self._pads and name not in _PER_POSITION + _PER_ACTION
        if isinstance(part, _Nibbles):
            return part.expand(self._device, precision)
        if isinstance(part, EmbeddingBags | PackedBags):
            return part.expand(self._device, pad)
        if not isinstance(part, Tensor):
            return part
        tensor = upload(part, self._device, fixed_size(len(part)) if pad else None)
        return tensor.to(precision if tensor.dtype in (torch.float32, torch.uint8) else torch.int64)


def _with_fixed_actions(inputs: Inputs, size: int) -> Inputs:
    """Pad the moves, and the commands after them. An action that is padding belongs to the row past the last."""
    moves = len(inputs.rows) - len(inputs.commands)
    room = fixed_size(moves)

    def spread(values: NDArray[Any], blank: Any) -> NDArray[Any]:
        out = np.full(room + 2 * size, blank)
        out[:moves], out[room : room + len(inputs.commands)] = values[:moves], values[moves:]
        return out

    commands = np.zeros(2 * size, np.int32)
    commands[: len(inputs.commands)] = inputs.commands
    rows, actions = spread(inputs.rows, np.int32(size)), spread(inputs.actions, np.int16(0))
    return inputs._replace(rows=rows, actions=actions, commands=commands)
