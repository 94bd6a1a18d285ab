"""PPO whose whole training, games included, is one `jax.jit`. It needs the `jax` extra and optax."""

import argparse
import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax

import spider_agents
from spider_gym.jax import Spider

OPTIONS = {"observation": "pieces", "reward": "shaped", "avoid_repeats": True}
GAMES, ROLLOUT, MINIBATCHES = 256, 32, 16
LEARNING_RATE, GAMMA, LAMBDA, CLIP, VALUE, ENTROPY = 3e-3, 0.995, 0.85, 0.2, 5.0, 0.01
DEPTH = 4  # how many pieces of each column the network reads
VALIDATION, CHUNK = range(10_000, 11_000), 128


def stack(*facts):
    return jnp.stack(jnp.broadcast_arrays(*facts), -1).astype(float)


def features(observation):
    """From a "pieces" observation: facts about pieces [10, DEPTH], columns [10], moves [10, 10] and the table."""
    listed = observation[: 10 * DEPTH * 8].reshape(-1, 8)  # They are listed by depth, so these hold all that we read.
    depth = jnp.where(listed[:, 1] > 0, listed[:, 4], DEPTH)
    grid = jnp.zeros((10, DEPTH, 8), jnp.int8).at[listed[:, 3], depth].set(listed, mode="drop")
    suit, low, high, _, _, below, _, face_down = jnp.moveaxis(grid, -1, 0)
    present, empty, face_down = low > 0, low[:, 0] == 0, face_down[:, 0]
    length, others = (high - low + 1) * present, ~np.eye(10, dtype=bool)[:, None]

    # [10, DEPTH, 10]: whether a piece could go onto another column's top piece, and whether that could come onto it.
    homes = others & present[..., None] & (high[..., None] + 1 == low[:, 0])
    guests = others & ~empty & (low[..., None] - 1 == high[:, 0])
    same_suit = (suit[..., None] == suit[:, 0]) & ~empty
    homeless = (present & ~homes.any(2)).cumsum(1)  # how many empty columns digging through a piece may take
    pieces = stack(
        length / 6,
        present & (below == 0),
        homes.any(2),
        (homes & same_suit).any(2),
        guests.any(2),
        present & (homeless == 0),
        present & (homeless <= empty.sum()),
    )
    pieces = jnp.concatenate([pieces, jax.nn.one_hot(low - 1, 13), jax.nn.one_hot(high - 1, 13)], -1)
    columns = stack(empty, face_down / 5, face_down > 0, below[:, 0] / 4)

    count = jnp.where(empty, length[:, :1], low[:, 0] - low[:, :1])
    whole, joined = count == length[:, :1], count + same_suit[:, 0] * length[:, 0]
    moves = stack(
        same_suit[:, 0],
        whole,
        joined > length[:, :1],
        joined / 13,
        joined == 13,
        whole & (below[:, :1] == 0) & (face_down[:, None] > 0),  # It reveals a card.
        whole & (below[:, :1] == 0) & (face_down[:, None] == 0),  # It empties a column.
        whole & homes[:, 1],  # It covers a home of the piece that it uncovers.
        whole & (high[:, 1:2] + 1 == low[:, :1]),  # That piece can follow it.
    )
    deals_left, completed, unseen = observation[905], observation[907], observation[908:].reshape(4, 13).sum(0)
    table = [jax.nn.one_hot(deals_left, 6), empty.sum() > jnp.arange(3), completed[None] / 8, unseen / 8]
    return pieces, columns, moves, jnp.concatenate(table)


def network(weights, observation, mask):
    """Log-probabilities [211] and a value. Pieces share their weights, as do columns, and as do moves."""

    def layer(name, *inputs):
        matrix, bias = weights[name]
        return jnp.concatenate(inputs, -1) @ matrix + bias

    pieces, columns, moves, table = features(observation)
    pieces = jax.nn.relu(layer("piece", pieces))
    columns = jax.nn.relu(layer("column", pieces.reshape(10, -1), columns))
    table = jax.nn.relu(layer("table", columns.sum(0) / 4, table))
    table += jax.nn.relu(layer("table_again", table))
    # A move is scored from its source, its target, the facts about that pair, and the table.
    sources, targets = layer("source", columns) + layer("context", table), layer("target", columns)
    moves = layer("move", jax.nn.relu(sources[:, None] + targets + layer("pair", moves)))
    splits = jnp.repeat(layer("split", jax.nn.relu(sources)) - 3, 11)  # They are many, and seldom good.
    logits = jnp.concatenate([moves.ravel(), layer("deal", table)[None], splits])
    return jax.nn.log_softmax(jnp.where(mask, logits, -1e9)), layer("value", table)


def initial_weights(key):
    shapes = {"piece": (33, 16), "column": (16 * DEPTH + 4, 64), "table": (64 + 23, 96), "table_again": (96, 96)}
    shapes |= {"source": (64, 32), "target": (64, 32), "context": (96, 32), "pair": (9, 32)}
    shapes |= {"move": (32,), "split": (32,), "deal": (96,), "value": (96,)}  # The heads start near zero.
    return {
        name: (jax.random.normal(key, shape) / shape[0] ** 0.5 * (1 if shape[1:] else 0.01), jnp.zeros(shape[1:]))
        for key, (name, shape) in zip(jax.random.split(key, len(shapes)), shapes.items(), strict=True)
    }


forward = jax.jit(jax.vmap(network, (None, 0, 0)))


def loss(weights, batch):
    observations, masks, actions, old_log_probs, advantages, returns = batch
    log_probs, values = forward(weights, observations, masks)
    ratio = jnp.exp(log_probs[jnp.arange(len(actions)), actions] - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    surrogate = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(1)
    return (VALUE * (values - returns) ** 2 - surrogate - ENTROPY * entropy).mean()


@functools.partial(jax.jit, static_argnums=2)
def train(weights, key, updates):
    """The trained weights, and how many games each update won and finished."""
    env = Spider(suits=1, patience=30, **OPTIONS)
    step = jax.vmap(env.auto_reset(env.step))
    half = updates * MINIBATCHES // 2
    rate = optax.linear_schedule(LEARNING_RATE, 0, half, transition_begin=half)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.contrib.muon(rate, consistent_rms=0.2))

    def act(weights, state, key):
        log_probs, values = forward(weights, state.observation, state.legal_action_mask)
        actions = jax.random.categorical(key, log_probs)
        after = step(state, actions, jax.random.split(jax.random.fold_in(key, 1), GAMES))
        taken = state.observation, state.legal_action_mask, actions, log_probs[jnp.arange(GAMES), actions]
        done = after.terminated | after.truncated  # A stall ends a game for good, so the policy learns to avoid it.
        return after, (taken, values, after.reward, done, after.won)

    def look_back(later, now):
        (advantage, next_value), (value, reward, done) = later, now
        advantage = reward + GAMMA * ~done * (next_value + LAMBDA * advantage) - value
        return (advantage, value), advantage

    def learn(learner, batch):
        weights, moments = learner
        changes, moments = optimizer.update(jax.grad(loss)(weights, batch), moments, weights)
        return (optax.apply_updates(weights, changes), moments), None

    def update(carry, key):
        (learner, state), (acting, shuffling) = carry, jax.random.split(key)
        play = functools.partial(act, learner[0])
        state, (taken, values, rewards, dones, wins) = jax.lax.scan(play, state, jax.random.split(acting, ROLLOUT))
        last = jnp.zeros(GAMES), forward(learner[0], state.observation, state.legal_action_mask)[1]
        advantages = jax.lax.scan(look_back, last, (values, rewards, dones), reverse=True)[1]
        order = jax.random.permutation(shuffling, GAMES * ROLLOUT).reshape(MINIBATCHES, -1)
        batches = [part.reshape(-1, *part.shape[2:])[order] for part in (*taken, advantages, advantages + values)]
        return (jax.lax.scan(learn, learner, batches)[0], state), (wins.sum(), dones.sum())

    games_key, key = jax.random.split(key)
    start = (weights, optimizer.init(weights)), jax.vmap(env.init)(jax.random.split(games_key, GAMES))
    ((weights, _), _), (wins, games) = jax.lax.scan(update, start, jax.random.split(key, updates))
    return weights, wins, games


def validate(weights):
    """On the kernel, as any other policy. Rows go in chunks of one size, so that the network compiles once."""

    def policy(observations, masks):
        chunks = np.resize(np.arange(len(masks)), (-(-len(masks) // CHUNK), CHUNK))
        log_probs = np.concatenate([forward(weights, observations[rows], masks[rows])[0] for rows in chunks])
        return log_probs[: len(masks)].argmax(1)

    return spider_agents.evaluate(spider_agents.from_policy(policy, **OPTIONS), 1, VALIDATION)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="steps to train for (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    weights_key, key = jax.random.split(jax.random.key(args.seed))
    untrained = jax.jit(initial_weights)(weights_key)
    weights, wins, games = train(untrained, key, max(args.steps // (GAMES * ROLLOUT), 1))
    for fifth, (won, played) in enumerate(zip(np.array_split(wins, 5), np.array_split(games, 5), strict=True), 1):
        print(f"training, part {fifth} of 5: won {won.sum():,} of {played.sum():,}")
    before, after = validate(untrained), validate(weights)
    print(f"untrained: {before}\ntrained: {after}")
    if after.interval[0] <= before.interval[1]:
        sys.exit("the policy did not learn")


if __name__ == "__main__":
    main()
