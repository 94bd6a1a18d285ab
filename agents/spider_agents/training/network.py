"""Our policy networks in torch."""

from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import binding
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from spider_agents.policy.backend import HEADS, LEAK, Backend, Bags
from spider_agents.policy.network import Architecture

MASKED = -1e8  # as in sb3-contrib
# The gains of orthogonal initialization, by a layer's name without its number. The others have ReLU's.
_GAINS = {"move": 0.01, "command": 0.01, "value": 0.1, "context": 0.5, "pair": 2.0}
_GAINS |= {"source": 1.0, "target": 1.0, "ends": 1.0, "relate": 1.0, "spread": 0.3}


class Legal:
    """A distribution over each row's legal actions. A softmax over those few costs a tenth of one over all actions."""

    def __init__(self, logits: Tensor, rows: Tensor, actions: Tensor, size: int) -> None:
        """The first three are [K], with an entry for each legal action of the `size` rows."""
        self.rows, self.actions, self._size = rows, actions, size
        logits = logits - self._highest(logits.detach())
        self.log_probs = logits - self._total(logits.exp()).index_select(0, rows).log()

    def _highest(self, values: Tensor) -> Tensor:
        """For each entry, the highest value in its row."""
        highest = values.new_full((self._size,), MASKED).scatter_reduce_(0, self.rows, values, "amax")
        return highest.index_select(0, self.rows)

    def _total(self, values: Tensor) -> Tensor:
        return values.new_zeros(self._size).index_add(0, self.rows, values)

    def _best(self, keys: Tensor) -> Tensor:
        best = torch.where(keys == self._highest(keys), self.actions, torch.iinfo(torch.int64).max)
        return best.new_zeros(self._size).scatter_reduce_(0, self.rows, best, "amin", include_self=False)

    def mode(self) -> Tensor:
        return self._best(self.log_probs.detach())

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """The highest log-probability plus Gumbel noise is a sample."""
        noise = torch.rand(len(self.rows), generator=generator, device=self.rows.device).clamp_(min=1e-20)
        return self._best(self.log_probs.detach() - noise.log_().neg_().log_())

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._total(self.log_probs * (self.actions == actions.index_select(0, self.rows)))

    def entropy(self) -> Tensor:
        return -self._total(self.log_probs * self.log_probs.exp())

    def probability_of(self, wanted: Tensor) -> Tensor:
        """The probability, [B], of taking any of the actions marked in `wanted`, [B, A]."""
        return self._total(self.log_probs.exp() * wanted[self.rows, self.actions])

    def dense(self, action_count: int) -> Tensor:
        """The log-probabilities, [B, A]."""
        dense = self.log_probs.new_full((self._size, action_count), MASKED)
        return dense.index_put_((self.rows, self.actions), self.log_probs)


class _TorchBags(NamedTuple):
    indices: Tensor
    offsets: Tensor
    transposed: "_TorchBags | None"  # where gradients are wanted

    def sums(self, values: Tensor) -> Tensor:
        if self.transposed is not None:
            return _Sums.apply(values, self)  # type: ignore[no-untyped-call, no-any-return]
        return functional.embedding_bag(self.indices, values, self.offsets, mode="sum", include_last_offset=True)


class _Sums(torch.autograd.Function):
    """The gradient of a sum over bags is a sum over the transposed bags, which is far faster than torch's scatter."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, bags: _TorchBags) -> Tensor:
        ctx.transposed = bags.transposed
        return bags._replace(transposed=None).sums(values.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.transposed.sums(gradient.contiguous()), None


def on_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """A copy from pinned memory lets the CPU go on while it travels."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def precision_for(name: str, device: torch.device) -> torch.dtype:
    """The name "auto" gives bfloat16 where the hardware has it."""
    if name == "auto":
        on_cpu = device.type == "cpu" and binding.get_host_cpu_features().get("avx512bf16")
        has_it = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else on_cpu
        name = "bfloat16" if has_it else "float32"
    return torch.bfloat16 if name == "bfloat16" else torch.float32


class PolicyNetwork(nn.ModuleDict):
    """The layers of an architecture, under the names that a file of weights has.

    The hidden layers compute in `precision`. The weights and the outputs are always float32.
    """

    def __init__(self, architecture: Architecture, precision: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.architecture, self.precision = architecture, precision
        for name, (outputs, inputs) in architecture.layer_shapes().items():
            self[name] = layer = nn.Linear(inputs, outputs)
            nn.init.orthogonal_(layer.weight, _GAINS.get(name.rstrip("_0123456789"), 2**0.5))
            nn.init.zeros_(layer.bias)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def inputs(self, observations: NDArray[Any], masks: NDArray[Any]) -> Any:
        """What `forward` takes. It is worked out on the CPU and needs no weights, so another thread may do it.

        With gradients on, it also has what the backward pass needs.
        """
        inputs: Any = self.architecture.inputs(observations, masks)
        return inputs._make(self._converted(part, torch.is_grad_enabled()) for part in inputs)

    def _converted(self, part: Any, learning: bool) -> Any:
        if isinstance(part, Bags):
            transposed = self._converted(part.transposed(), False) if learning else None
            return _TorchBags(self._converted(part.indices, False), self._converted(part.offsets, False), transposed)
        tensor = on_device(part, self.device)
        return tensor.to(self.precision) if part.dtype == np.float32 else tensor

    def _layer(self, name: str, inputs: Tensor) -> Tensor:
        layer: Any = self[name]
        if name in HEADS:  # An advantage is a small difference of values, which bfloat16 would round away.
            inputs = inputs.float()
        return functional.linear(inputs, layer.weight.to(inputs.dtype), layer.bias.to(inputs.dtype))

    def forward(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """The logits of the legal actions, [K], and the values, [B]."""
        ops = Backend(
            layer=self._layer,
            relu=torch.relu_,
            leaky_relu=lambda values: functional.leaky_relu_(values, LEAK),
            take=lambda values, index: values.index_select(0, index),
            join=torch.cat,
            sums=_TorchBags.sums,
        )
        return self.architecture.forward(ops, inputs)


def evaluate(network: nn.Module, inputs: Any) -> tuple[Legal, Tensor]:
    """The policy and the values, from a `PolicyNetwork` or from a wrapper of one."""
    logits, values = network(inputs)
    return Legal(logits, inputs.rows, inputs.actions, len(values)), values
