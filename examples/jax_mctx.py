"""Gumbel MuZero's tree search from mctx, on the real rules and with no network. It needs the `jax` extra and mctx.

Each move is searched in a determinization, so the search never sees the true hidden cards.
"""

import argparse
import functools
import sys

import jax
import jax.numpy as jnp
import mctx
import numpy as np

from spider_gym import Game
from spider_gym.jax import Spider

env = Spider(suits=1, observation="pieces", reward="shaped", avoid_repeats=True, patience=50)
DISCOUNT, CARD = 0.9, 1 / 148  # The shaped reward pays CARD for each card revealed or joined to its suit.


def evaluate(state):
    """Rules of thumb, where a network would go: logits [211], and as a value the pieces that could join another."""
    _, low, high, _, _, below, _, face_down = state.observation[:80].reshape(10, 8).T  # each column's top piece
    joins, uncovers = high[:, None] + 1 == low, (low == 0) & (below + face_down > 0)[:, None]
    moves = jnp.select([joins, uncovers], [2.0, -1.0], -8.0)
    logits = jnp.concatenate([moves.ravel(), jnp.array([-2.0]), jnp.full(110, -8.0)])  # then the deal and the splits
    return jnp.where(state.legal_action_mask, logits, -1e9), CARD * joins.any(1).sum()


def expand(_, key, actions, states):
    states = jax.vmap(env.step)(states, actions)
    logits, values = jax.vmap(evaluate)(states)
    discounts = jnp.where(states.terminated | states.truncated, 0, DISCOUNT)
    return mctx.RecurrentFnOutput(reward=states.reward, discount=discounts, prior_logits=logits, value=values), states


@functools.partial(jax.jit, static_argnums=2)
def play(states, key, simulations):
    """Search, and make one move in each game. With no simulations, make the likeliest move."""
    if not simulations:
        return jax.vmap(env.step)(states, jax.vmap(evaluate)(states)[0].argmax(1))
    keys = jax.random.split(key, len(states.steps) + 1)
    guesses = jax.vmap(env.resample)(states, keys[1:])
    logits, values = jax.vmap(evaluate)(guesses)
    root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=guesses)
    search = functools.partial(mctx.gumbel_muzero_policy, max_num_considered_actions=4, gumbel_scale=0.0)
    found = search(None, keys[0], root, expand, simulations, invalid_actions=~states.legal_action_mask)
    return jax.vmap(env.step)(states, found.action)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=200, help="validation deals to play (default: %(default)s)")
    parser.add_argument("--simulations", type=int, default=16, help="for each move (default: %(default)s)")
    args = parser.parse_args()
    starts = [env.from_game(Game(1, 10_000 + deal)) for deal in range(args.games)]
    wins = []
    for simulations in (0, args.simulations):
        states, key = jax.tree.map(lambda *rows: jnp.asarray(np.stack(rows)), *starts), jax.random.key(0)
        while not (states.terminated | states.truncated).all():
            key, now = jax.random.split(key)
            states = play(states, now, simulations)
        wins.append(states.won.sum())
        print(f"{simulations} simulations a move: won {wins[-1]} of {args.games} games at one suit")
    if wins[1] <= wins[0]:
        sys.exit("the search did not help")


if __name__ == "__main__":
    main()
