"""Steps a second of `spider_gym.jax` on JAX's default device, beside Pgx if that is installed: about a minute."""

import contextlib
import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import store
from spider_gym.jax import Spider

STEPS, ROUNDS = 64, 5


def rate(init: Callable[..., Any], step: Callable[..., Any], games: int) -> float:
    """Random legal actions, with resets. Summing the observations keeps the compiler from leaving them out."""

    def advance(state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        actions = jax.random.categorical(key, jnp.where(state.legal_action_mask, 0, -jnp.inf))
        state = jax.vmap(step)(state, actions, jax.random.split(key, games))
        return state, state.observation.sum()

    run = jax.jit(lambda state: jax.lax.scan(advance, state, jax.random.split(jax.random.key(1), STEPS)))
    state, seconds = jax.jit(jax.vmap(init))(jax.random.split(jax.random.key(0), games)), []
    for _ in range(1 + ROUNDS):  # The first compiles.
        began = time.perf_counter()
        state, totals = run(state)
        totals.block_until_ready()
        seconds.append(time.perf_counter() - began)
    return games * STEPS / statistics.median(seconds[1:])


def main() -> None:
    device = jax.devices()[0]
    games, rates = 512 if device.platform == "cpu" else 65_536, {}
    for name, env in (("Spider", Spider(2)), ("Spider, avoid_repeats", Spider(2, avoid_repeats=True))):
        rates[name] = rate(env.init, env.auto_reset(env.step), games)
    with contextlib.suppress(ModuleNotFoundError):
        pgx, wrappers = map(importlib.import_module, ("pgx", "pgx.experimental"))
        for name in ("2048", "backgammon"):
            other = pgx.make(name)
            rates[f"Pgx {pgx.__version__}, {name}"] = rate(
                other.init, wrappers.auto_reset(other.step, other.init), games
            )
    store.add("jax_speed", device.device_kind, {"games": games, "jax": jax.__version__, "rates": rates})


if __name__ == "__main__":
    main()
