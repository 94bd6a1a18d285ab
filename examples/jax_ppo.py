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

GAMES, ROLLOUT, MINIBATCHES, WIDTH = 128, 32, 8, 32
GAMMA, LAMBDA, CLIP, ENTROPY = 0.99, 0.8, 0.2, 0.003
VALIDATION = range(10_000, 10_200)


def column_features(observation):
    """From a "cards" observation: [10, 7] numbers, and each column's top card and run length."""
    cards, face_up, face_down = observation[:104].astype(int), observation[104:114], observation[114:124]
    depth = jnp.arange(14)
    stack = jnp.where(depth < face_up[:, None], cards[face_up.cumsum()[:, None] - 1 - depth], 0)  # from the top down
    top = stack[:, 0]
    run = ((stack == top[:, None] + depth) & (stack > 0)).cumprod(1).sum(1)
    in_sequence = stack[jnp.arange(10), run] % 16 == top % 16 + run
    numbers = [top % 16 / 13, run / 6, face_up / 10, face_down / 5, run == face_up, in_sequence, face_up == 0]
    return jnp.stack(numbers, 1), top, run


def network(weights, observation, mask):
    """Logits [211] and a value. Each move is scored from its two columns; splits of a run share one low logit."""

    def layer(name, inputs):
        return inputs @ weights[name][:-1] + weights[name][-1]

    numbers, top, run = column_features(observation)
    columns = jax.nn.relu(layer("column", numbers))
    table = jax.nn.relu(layer("table", jnp.append(columns.mean(0), observation[124] / 5)))
    whole_run = top % 16 == (top % 16 + run)[:, None]
    pairs = jnp.stack([whole_run, top // 16 == top[:, None] // 16], -1).astype(float)
    hidden = layer("source", columns)[:, None] + layer("target", columns) + layer("pair", pairs)
    deal, split, value = layer("heads", table)
    logits = jnp.concatenate([layer("move", jax.nn.relu(hidden)).ravel(), deal[None], jnp.full(110, split - 3)])
    return jax.nn.log_softmax(jnp.where(mask, logits, -1e9)), value


def initial_weights(key):
    shapes = {"column": (7, WIDTH), "table": (WIDTH + 1, WIDTH), "source": (WIDTH, WIDTH), "target": (WIDTH, WIDTH)}
    shapes |= {"pair": (2, WIDTH), "move": (WIDTH, 1), "heads": (WIDTH, 3)}
    return {
        name: jax.random.normal(jax.random.fold_in(key, index), (inputs + 1, outputs))
        / (inputs + WIDTH / outputs**2) ** 0.5
        for index, (name, (inputs, outputs)) in enumerate(shapes.items())
    }


forward = jax.vmap(network, (None, 0, 0))


def loss(weights, batch):
    observations, masks, actions, old_log_probs, advantages, returns = batch
    log_probs, values = forward(weights, observations, masks)
    ratio = jnp.exp(log_probs[jnp.arange(len(actions)), actions] - old_log_probs)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    surrogate = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(1)
    return (0.5 * (values - returns) ** 2 - surrogate - ENTROPY * entropy).mean()


@functools.partial(jax.jit, static_argnums=1)
def train(key, updates):
    env = Spider(suits=1, reward="shaped", avoid_repeats=True, patience=30)
    step, optimizer = jax.vmap(env.auto_reset(env.step)), optax.adam(5e-3)

    def act(weights, state, key):
        log_probs, values = forward(weights, state.observation, state.legal_action_mask)
        actions = jax.random.categorical(key, log_probs)
        after = step(state, actions, jax.random.split(jax.random.fold_in(key, 1), GAMES))
        taken = state.observation, state.legal_action_mask, actions, log_probs[jnp.arange(GAMES), actions]
        return after, (taken, values, after.reward, after.terminated | after.truncated)  # A stall ends a game for good.

    def look_back(later, now):
        (advantage, next_value), (value, reward, done) = later, now
        advantage = reward + GAMMA * ~done * (next_value + LAMBDA * advantage) - value
        return (advantage, value), advantage

    def learn(learner, batch):
        weights, moments = learner
        changes, moments = optimizer.update(jax.grad(loss)(weights, batch), moments)
        return (optax.apply_updates(weights, changes), moments), None

    def update(carry, key):
        (learner, state), (acting, shuffling) = carry, jax.random.split(key)
        play = functools.partial(act, learner[0])
        state, (taken, values, rewards, dones) = jax.lax.scan(play, state, jax.random.split(acting, ROLLOUT))
        last = jnp.zeros(GAMES), forward(learner[0], state.observation, state.legal_action_mask)[1]
        advantages = jax.lax.scan(look_back, last, (values, rewards, dones), reverse=True)[1]
        order = jax.random.permutation(shuffling, GAMES * ROLLOUT).reshape(MINIBATCHES, -1)
        batches = [part.reshape(-1, *part.shape[2:])[order] for part in (*taken, advantages, advantages + values)]
        return (jax.lax.scan(learn, learner, batches)[0], state), None

    weights_key, games_key, key = jax.random.split(key, 3)
    weights, state = initial_weights(weights_key), jax.vmap(env.init)(jax.random.split(games_key, GAMES))
    ((weights, _), _), _ = jax.lax.scan(
        update, ((weights, optimizer.init(weights)), state), jax.random.split(key, updates)
    )
    return weights


def validate(weights):
    """On the kernel, as any other policy. Rows are padded to one size, so that the network compiles once."""
    likeliest = jax.jit(lambda observations, masks: forward(weights, observations, masks)[0].argmax(1))

    def policy(observations, masks):
        rows = np.arange(len(VALIDATION)) % len(masks)
        return np.asarray(likeliest(observations[rows], masks[rows]))[: len(masks)]

    return spider_agents.evaluate(spider_agents.from_policy(policy, avoid_repeats=True), 1, VALIDATION)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=250_000)
    weights = train(jax.random.key(0), parser.parse_args().steps // (GAMES * ROLLOUT))
    before, after = validate(initial_weights(jax.random.key(0))), validate(weights)
    print(f"untrained: {before}\ntrained: {after}")
    if after.interval[0] <= before.interval[1]:
        sys.exit("the policy did not learn")


if __name__ == "__main__":
    main()
