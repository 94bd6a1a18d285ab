"""Our policy networks in torch, with their action distribution and their optimizers."""

import collections
import copy
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from spider_agents.policy.agent import TrainedPolicy
from spider_agents.policy.backend import HEADS, LEAK, Backend
from spider_agents.policy.network import SIZES, Architecture, NumpyNetwork, with_exact_ties
from spider_agents.training.devices import choose_device, choose_precision
from spider_agents.training.transfer import PackedInputs, fixed_size, needs_packing
from spider_gym import checks

MASKED = -1e8  # the score of a masked action, as in sb3-contrib. Minus infinity would make an entropy NaN.
_GAMES_ON_A_DEVICE = 2048  # A call to a device costs about the same for a few games as for so many.
ADAM: dict[str, Any] = {"eps": 1e-5, "fused": True}
# The gains of orthogonal initialization, by a layer's name without its number. The others have ReLU's.
_GAINS = {"move": 0.01, "command": 0.01, "value": 0.1, "context": 0.5, "pair": 2.0}
_GAINS |= {"source": 1.0, "target": 1.0, "ends": 1.0, "relate": 1.0, "spread": 0.3}

_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.05
_SMALL_MATRIX = 64  # On a CPU, setting up a product in bfloat16 costs more than it saves up to this size.
_ADAM_STEP = 0.2  # the root mean square of a typical step of Adam's, in learning rates
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # from Keller Jordan and others, who introduced Muon


class PolicyNetwork(nn.Module):
    """The layers of either architecture, under the names that a file of weights has.

    The hidden layers compute in `precision`. The weights and the outputs are always float32.
    """

    learned_from: str | None = "rewards"  # the label that a file of its weights gets; `load_weights` sets it
    start_from: str | None = None  # what `load_weights` last put in it, for a run's record

    def __init__(self, architecture: Architecture, precision: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.architecture, self.precision = architecture, precision
        for name, (outputs, inputs) in architecture.layer_shapes().items():
            self.add_module(name, layer := nn.Linear(inputs, outputs))
            kind = name.rstrip("_0123456789")
            # The numbered layers add to one sum. At full gain each would double it, and deep networks would not learn.
            share = 1 if kind == name else 1 / (architecture.layers - 1)
            nn.init.orthogonal_(layer.weight, share * _GAINS.get(kind, 2**0.5))
            nn.init.zeros_(layer.bias)
            if name in architecture.divisors:
                layer.register_buffer("divisors", torch.tensor(architecture.divisors[name]), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.get_parameter("value.bias").device

    def forward(self, observations: Tensor | NDArray[Any], masks: Tensor | NDArray[Any]) -> tuple[Tensor, Tensor]:
        """Each action's score, [B, A], and each position's value, [B], from observations [B, D] and masks [B, A].

        A masked action scores -1e8, so it vanishes in a softmax and loses every argmax.
        """
        masks = _as_array(masks)
        inputs = self.inputs(_as_array(observations), masks).expand(self.precision)
        logits, values = self._run(inputs)
        return _dense(logits, inputs.rows, inputs.actions, *masks.shape), values

    def agent(self, **env_options: Any) -> TrainedPolicy:
        """An agent that takes the best-scored action under a copy of the present weights.

        `env_options` are those of the environment that the network trained in. `avoid_repeats` is on unless you say.
        It plays in float32: in NumPy if the network is on the CPU, and otherwise on the network's device.
        """
        options = {"observation": self.architecture.observation, "avoid_repeats": True} | env_options
        if self.device.type != "cpu":
            agent = TrainedPolicy(_DeviceNetwork(self), options)
            agent.batch_size = _GAMES_ON_A_DEVICE
            return agent
        weights = {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()}
        return TrainedPolicy(NumpyNetwork(weights), options)

    def optimizers(self, learning_rate: float, name: str = "muon") -> dict[str, torch.optim.Optimizer]:
        """The optimizers of `train ppo`: Muon for the hidden layers' matrices and Adam for the rest, or "adam" alone.

        Step them all. Their keys can name them in `Run.training`.
        """
        if checks.one_of("the optimizer", name, ("muon", "adam")) == "adam":
            return {"adam": torch.optim.Adam(self.parameters(), learning_rate, **ADAM)}
        hidden, others = list[Tensor](), list[Tensor]()
        for key, parameter in self.named_parameters():
            (hidden if parameter.ndim == 2 and key.split(".")[0] not in HEADS else others).append(parameter)
        muon = Muon(hidden, learning_rate, self.precision)
        return {"muon": muon, "muon_adam": torch.optim.Adam(others, learning_rate, **ADAM)}

    def inputs(self, observations: NDArray[Any], masks: NDArray[Any]) -> PackedInputs:
        """What `policy_and_values` takes. Making it touches neither the weights nor the device."""
        return PackedInputs(self.architecture.inputs(observations, masks), len(masks), self.device)

    def policy_and_values(self, inputs: PackedInputs) -> tuple["LegalActions", Tensor]:
        expanded = inputs.expand(self.precision)
        logits, values = self._run(expanded)
        return LegalActions(logits, expanded.rows, expanded.actions, len(values)), values

    def _layer(self, name: str, inputs: Tensor) -> Tensor:
        layer = getattr(self, name)
        weight = layer.weight / layer.divisors if name in self.architecture.divisors else layer.weight
        if name == "value":  # An advantage is a small difference of values, which bfloat16 would round away.
            inputs = inputs.float()
        outputs = functional.linear(inputs, weight.to(inputs.dtype), layer.bias.to(inputs.dtype))
        return outputs.float() if name in HEADS else outputs

    def _run(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """The logits of the legal actions, [K], and the values, [B]."""
        ops = Backend(
            layer=self._layer,
            relu=torch.relu_,
            leaky_relu=lambda values: functional.leaky_relu_(values, LEAK),
            take=lambda values, index: values.index_select(0, index),
            join=torch.cat,
            sums=lambda bags, values: bags.sums(values),
        )
        return self.architecture.forward(ops, inputs)


class RelationalNetwork(PolicyNetwork):
    """The network of `train ppo` and of the bundled `ppo`, as a plain torch module for any algorithm.

    ```python
    network = RelationalNetwork(size="medium")
    scores, values = network(observations, masks)  # from observation="pieces"
    ```

    A run that trains the network is an agent that plays without torch, by the best-scored action.

    Args:
        size: "small", "medium" or "large".
        width: The units for each column, in place of that size's own.
        layers: Likewise, the rounds of messages between pieces.
        device: The torch device to put it on.
        precision: What the hidden layers compute in: "float32", "bfloat16", or "auto" for bfloat16 where the device
            has it. The weights, the scores and the values are always float32.
    """

    def __init__(
        self,
        size: str = "small",
        *,
        width: int | None = None,
        layers: int | None = None,
        device: str | torch.device = "cpu",
        precision: str = "float32",
    ) -> None:
        shape, place = SIZES[checks.one_of("size", size, SIZES)], choose_device(str(device))
        width, layers = shape.width if width is None else width, shape.layers if layers is None else layers
        super().__init__(Architecture("relational", width, layers), choose_precision(precision, place))
        self.to(place)


class _DeviceNetwork:
    """A copy of a network, as it plays on its device."""

    def __init__(self, network: PolicyNetwork) -> None:
        self._network = copy.deepcopy(network).requires_grad_(False)
        self._network.precision = torch.float32

    def __call__(self, observations: Any, masks: NDArray[Any], games: object) -> tuple[NDArray[Any], NDArray[Any]]:
        size = len(masks)  # It falls as games finish.
        rows = np.arange(fixed_size(size)) % size if needs_packing(self._network.device) else slice(None)
        logits, values = PolicyNetwork.forward(self._network, observations[rows], masks[rows])
        both = torch.cat([logits, values[:, None]], 1).numpy(force=True)[:size]
        return with_exact_ties(both[:, :-1], masks), both[:, -1]

    def played(self, games: object, actions: object) -> None:
        pass

    def fresh(self) -> Self:
        return self


def _dense(entries: Tensor, rows: Tensor, actions: Tensor, size: int, action_count: int) -> Tensor:
    """The legal actions' entries in their places, [B, A]."""
    return entries.new_full((size + 1, action_count), MASKED).index_put_((rows, actions), entries)[:size]


def _as_array(values: Tensor | NDArray[Any]) -> NDArray[Any]:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


class LegalActions:
    """A distribution over each row's legal actions. A softmax over those few costs a tenth of one over all actions."""

    def __init__(self, logits: Tensor, rows: Tensor, actions: Tensor, size: int) -> None:
        """The first three are [K], with an entry for each legal action. Padding has the row `size`, past the last."""
        self.rows, self.actions, self._size = rows, actions, size
        logits = logits - self._highest(logits.detach()).index_select(0, rows)
        self.log_probs = logits - self._totals(logits.exp()).index_select(0, rows).log()

    def _highest(self, values: Tensor) -> Tensor:
        finite = values.nan_to_num()  # On MPS, this reduction never ends once it meets a NaN.
        return finite.new_full((self._size + 1,), MASKED).scatter_reduce_(0, self.rows, finite, "amax")

    def _totals(self, values: Tensor) -> Tensor:
        return values.new_zeros(self._size + 1).index_add(0, self.rows, values)

    def _total(self, values: Tensor) -> Tensor:
        return self._totals(values)[: self._size]

    def _best(self, keys: Tensor) -> Tensor:
        """The first of each row's actions with the highest key, or 0 if it has none. MPS cannot reduce integers."""
        is_best = keys == self._highest(keys).index_select(0, self.rows)
        negated = self._highest(torch.where(is_best, -self.actions.float(), MASKED))[: self._size]
        return torch.where(negated > MASKED, -negated, 0).long()

    def mode(self) -> Tensor:
        return self._best(self.log_probs.detach())

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """The highest log-probability plus Gumbel noise is a sample."""
        noise = torch.rand(len(self.rows), generator=generator, device=self.rows.device).clamp_(min=1e-20)
        return self._best(self.log_probs.detach() - noise.log_().neg_().log_())

    def log_prob(self, actions: Tensor) -> Tensor:
        taken = actions.index_select(0, self.rows.clamp(max=self._size - 1))
        return self._total(self.log_probs * (self.actions == taken))

    def entropy(self) -> Tensor:
        return -self._total(self.log_probs * self.log_probs.exp())

    def probability_of(self, wanted: Tensor) -> Tensor:
        """The probability, [B], of taking any of the actions marked in `wanted`, [B, A]."""
        return self._total(self.log_probs.exp() * wanted[self.rows.clamp(max=self._size - 1), self.actions])

    def dense(self, action_count: int) -> Tensor:
        """The log-probabilities, [B, A]."""
        return _dense(self.log_probs, self.rows, self.actions, self._size, action_count)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's step made nearly orthogonal.

    `torch.optim.Muon` always works in bfloat16, and on a CPU that lacks it a step costs more than the minibatch does.
    """

    def __init__(self, matrices: list[Tensor], lr: float, precision: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr})
        self._precision = precision

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = collections.defaultdict(list)  # In stacks, a deep network takes no more products than a shallow one.
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            ahead = torch.stack([self._look_ahead(matrix) for matrix in matrices])
            if not ahead.is_cpu or min(shape) > _SMALL_MATRIX:
                ahead = ahead.to(self._precision)
            size = group["lr"] * _ADAM_STEP * max(shape) ** 0.5
            for matrix, step in zip(matrices, _orthogonal(ahead), strict=True):
                matrix.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(step, alpha=size)

    def _look_ahead(self, matrix: Any) -> Tensor:
        if not (state := self.state[matrix]):
            state["momentum"] = torch.zeros_like(matrix)
        return torch.lerp(matrix.grad, state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonal(stack: Tensor) -> Tensor:
    """Newton-Schulz iterations take every singular value of each matrix near 1."""
    if stack.shape[1] > stack.shape[2]:
        return _orthogonal(stack.mT).mT
    linear, cubic, quintic = _QUINTIC
    stack = stack / stack.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = stack.bmm(stack.mT)
        stack = stack.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), stack, beta=linear)
    return stack
