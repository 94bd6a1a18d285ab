"""Steps a second of `spider_gym.jax` on JAX's default device, beside Pgx's 2048 if it is installed: under a minute."""

import collections
import contextlib
import importlib
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import store
from spider_gym.jax import Spider

STEPS, ROUNDS = 32, 9


def one_draw(key: jax.Array, masks: jax.Array) -> jax.Array:
    """A uniformly random legal action, from one random number a game."""
    counts = masks.cumsum(1, jnp.uint8)
    drawn = (jax.random.uniform(key, (len(masks), 1)) * counts[:, -1:]).astype(jnp.uint8)
    return (counts <= drawn).sum(1)


def categorical(key: jax.Array, masks: jax.Array) -> jax.Array:
    """The same, as a policy would draw it: from a random number for every action."""
    return jax.random.categorical(key, jnp.where(masks, 0, -jnp.inf))


SAMPLERS = {"": one_draw, " (categorical)": categorical}  # by what each adds to a row's name


def timer(init: Callable[..., Any], step: Callable[..., Any], games: int) -> Callable[[int], float]:
    """A function that plays on with the sampler of some index, and returns the steps a second."""

    @jax.jit
    def run(state: Any, key: jax.Array, sampler: int) -> tuple[Any, jax.Array, jax.Array]:
        def advance(state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
            actions = jax.lax.switch(sampler, list(SAMPLERS.values()), key, state.legal_action_mask)
            state = jax.vmap(step)(state, actions, jax.random.split(key, games))
            return state, state.observation.sum()  # The sum keeps the compiler from leaving the observations out.

        keys = jax.random.split(key, STEPS + 1)
        state, totals = jax.lax.scan(advance, state, keys[1:])
        return state, keys[0], totals

    state, key = jax.jit(jax.vmap(init))(jax.random.split(jax.random.key(0), games)), jax.random.key(1)

    def rate(sampler: int) -> float:
        nonlocal state, key
        began = time.perf_counter()
        state, key, totals = run(state, key, sampler)
        totals.block_until_ready()
        return games * STEPS / (time.perf_counter() - began)

    rate(0)  # This compiles.
    return rate


def main() -> None:
    device = jax.devices()[0]
    games = 512 if device.platform == "cpu" else 65_536
    spiders = {
        "": Spider(2),
        ", avoid_repeats": Spider(2, avoid_repeats=True),
        ", pieces": Spider(2, observation="pieces"),
    }
    timers = {f"Spider{name}": timer(env.init, env.auto_reset(env.step), games) for name, env in spiders.items()}
    with contextlib.suppress(ModuleNotFoundError):
        pgx, wrappers = map(importlib.import_module, ("pgx", "pgx.experimental"))
        other = pgx.make("2048")
        timers[f"Pgx {pgx.__version__}, 2048"] = timer(other.init, wrappers.auto_reset(other.step, other.init), games)
    measured = collections.defaultdict(list)
    for _, name, (index, suffix) in itertools.product(range(ROUNDS), timers, enumerate(SAMPLERS)):  # They take turns.
        measured[name + suffix].append(timers[name](index))
    rates = {name: statistics.median(rounds) for name, rounds in measured.items()}
    for name, rate in rates.items():
        print(f"{name}: {rate:,.0f} steps a second")
    store.add("jax_speed", device.device_kind, {"games": games, "jax": jax.__version__, "rates": rates})


if __name__ == "__main__":
    main()
