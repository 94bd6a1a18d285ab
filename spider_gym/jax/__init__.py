"""The game as pure functions, for `jit`, `vmap` and `scan`. It needs the `jax` extra."""

from spider_gym.checks import extra

with extra("jax"):
    from spider_gym.jax.env import Spider, State

__all__ = ["Spider", "State"]
