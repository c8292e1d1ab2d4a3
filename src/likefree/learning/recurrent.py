"""Each unobserved value of a series, given all earlier values and the later observed ones.

By the chain rule, draws in that order are whole paths given the data. One gated recurrent state
sums up the past, and another runs backwards over the data, as a smoother's backward message does.
All steps share the weights, so one simulation is many examples. The network is small because the
noise in its weights, and not its capacity, limits it. Importing this module imports JAX.

A value is coded as the number of its level, and has the probability of that level's interval under
a mixture of nearly normal distributions. JAX's arrays have features first and data sets last.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from likefree.arrays import Array
from likefree.learning.network import CUBIC, Tree, log_odds, on_device
from likefree.learning.scaling import median_and_mad, squash
from likefree.weighted import normalised

_STATE, _HIDDEN, _COMPONENTS = 8, 16, 3
_WINDOW, _WINDOWS_PER_STEP = 64, 32
_EPOCHS, _MOST_STEPS, _STEPS_AT_ONCE = 10, 3000, 100
_RATE, _DECAY = 0.025, 0.01
_DRAWS_AT_ONCE = 256
_STRETCH = 16
_LEVELS = ndtr(np.linspace(-4.5, 4.5, 4096))
_ADAM = optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99)))


def redrawn(
    series: tuple[Array, Array],
    constants: tuple[Array, Array],
    given: Array,
    wanted: Array,
    rng: np.random.Generator,
    stopped: Callable[[], object],
) -> Array | None:
    """The second of the `series` with new values where they are `wanted`, or None if stopped.

    Args:
        series: Simulations to learn from, and data sets to fill, as (columns, steps, data sets).
        constants: What else is known of each, standardised, as (features, data sets).
        given, wanted: Masks of (columns, steps). The columns with anything wanted come first.
    """
    present = given | wanted
    levels, edges, inputs = zip(
        *(_levels(column[own]) for column, own in zip(series[0], present, strict=True)), strict=True
    )
    known, codes = (
        np.array([np.searchsorted(own[:-1], x[k]) for k, own in enumerate(levels)], np.int16)
        for x in series
    )
    # A step's usual values stand for any covariates that the simulator keeps to itself.
    scores = np.array([own[0, x[:, :2000]] for own, x in zip(inputs, known, strict=True)])
    usual = np.vstack([scores.mean(axis=2) * present, scores.std(axis=2) * present])
    positions = usual - usual.mean(axis=1, keepdims=True)
    fixed = {"edges": edges, "inputs": inputs, "positions": positions}
    fixed |= {"given": given, "wanted": wanted}
    fixed = on_device({name: np.asarray(value, np.float32) for name, value in fixed.items()})
    own, others = (np.vstack([x, np.ones(x.shape[1])], dtype=np.float32) for x in constants)

    drawn, length = int(wanted.any(axis=1).sum()), wanted.shape[1]
    weights = _initial_weights(4 * len(levels), len(own) + len(positions), drawn, rng)
    shapes, window = jax.eval_shape(_ADAM.init, weights), min(_WINDOW, length)
    state = on_device((weights, jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)))
    count = min(_EPOCHS * known[0].size // (window * _WINDOWS_PER_STEP), _MOST_STEPS)
    shape = count // _STEPS_AT_ONCE + 1, _STEPS_AT_ONCE, 1, _WINDOWS_PER_STEP
    done = np.arange(shape[0] * shape[1], dtype=np.float32).reshape(shape[:2])
    rates = _RATE * np.minimum((done + 1) / 30, 1 - done / done.size)
    traits = _traits(inputs, known, given), _traits(inputs, codes[..., :1], given)
    windows = _windows(*traits, wanted, window, math.prod(shape), rng)
    for some, rows, starts in zip(rates, *windows.reshape(2, *shape), strict=True):
        steps = starts + np.arange(window)[:, None]
        batches = known[:, steps, rows].swapaxes(0, 1), own[:, rows].swapaxes(0, 1), steps
        state = jax.block_until_ready(_train(state, fixed, batches, some))
        if stopped():
            return None

    for start in range(0, others.shape[1], _DRAWS_AT_ONCE):
        rows = np.arange(start, start + _DRAWS_AT_ONCE) % others.shape[1]
        noise = rng.random((length, drawn, 2, len(rows)), np.float32)
        codes[..., rows] = _draw(state[0], fixed, codes[..., rows], others[:, None, rows], noise)
    values = [own.take(x, mode="clip") for own, x in zip(levels, codes, strict=True)]
    return np.where(wanted[..., None], values, series[1])


def _levels(values: Array) -> tuple[Array, Array, Array]:
    """Fine quantiles, the edges of their intervals in normal scores, and three inputs for each."""
    ordered = np.sort(values, axis=None)
    levels = np.unique(ordered[(_LEVELS * len(ordered)).astype(int)])
    shares = np.searchsorted(ordered, levels[:-1], side="right") / len(ordered)
    shares, spare = np.concatenate([[0], shares, [1]]), len(_LEVELS) - len(levels)
    middles, (centre, spread) = (shares[1:] + shares[:-1]) / 2, median_and_mad(ordered[:, None])
    sizes = ndtri(np.abs(2 * middles - 1) + np.diff(shares) / 4)
    inputs = [ndtri(middles), sizes, squash((levels - centre) / (1.5 * spread + 1e-300)) / 2]
    edges = np.pad(ndtri(shares).clip(-50, 50), (0, spare), "edge")
    return levels, edges, np.pad(inputs, ((0, 0), (0, spare)), "edge")


def _traits(inputs: Sequence[Array], codes: Array, given: Array) -> Array:
    """The given values' mean scores and sizes, as (traits, stretches of steps, data sets)."""
    starts = np.arange(0, given.shape[1], _STRETCH)
    counts = np.maximum(np.add.reduceat(given, starts, axis=1, dtype=int), 1)
    sums = [
        np.add.reduceat(own[x] * given[k, :, None], starts) / counts[k, :, None]
        for k, x in enumerate(codes)
        if given[k].any()
        for own in inputs[k][:2]
    ]
    return np.reshape(sums, (-1, len(starts), codes.shape[2]))


def _windows(
    simulated: Array,
    observed: Array,
    wanted: Array,
    length: int,
    count: int,
    rng: np.random.Generator,
) -> Array:
    """The simulation and the first step of each of `count` windows to train on.

    Some hold a stretch whose traits are like an observed one's, the more often the rarer that is.
    A choice by given values leaves the distribution of the others, given those, as it is.
    """
    last = wanted.shape[1] - length
    starts = np.arange(-length // 4, last + length // 4 + 1).clip(0, last)
    starts = starts[[wanted[:, start : start + length].any() for start in starts]]
    windows = np.array([rng.integers(simulated.shape[2], size=count), rng.choice(starts, count)])
    if len(observed):
        pool, own = (x.reshape(len(x), -1).T for x in (simulated, observed))
        distances, nearest = KDTree(pool, balanced_tree=False).query(
            own, min(count // 50, len(pool))
        )
        rarity = normalised(2 * np.log(distances[:, -1] + 1e-9))
        chosen = nearest[
            rng.choice(len(own), count // 3, p=rarity),
            rng.integers(nearest.shape[1], size=count // 3),
        ]
        stretches, rows = np.divmod(chosen, simulated.shape[2])
        starts = stretches * _STRETCH - rng.integers(max(length - _STRETCH, 0) + 1, size=len(rows))
        windows[:, : len(rows)] = rows, starts.clip(0, last)
    return rng.permutation(windows, axis=1)


def _initial_weights(row: int, setting: int, drawn: int, rng: np.random.Generator) -> Tree:
    def layer(*shape: int) -> Array:
        return rng.normal(0, shape[-1] ** -0.5, shape)

    def recurrence() -> Tree:
        return {
            "first": np.hstack([layer(_HIDDEN, row), layer(_HIDDEN, setting) / 3]),
            "drive": layer(2 * _STATE, _HIDDEN),
            "state": layer(2 * _STATE, _STATE) / 3,
            "bias": np.append(np.linspace(-3, 1, _STATE), np.zeros(_STATE))[:, None],
        }

    def head() -> Tree:
        width = 2 * (_STATE + row) + setting
        bias = [np.zeros(_COMPONENTS), np.linspace(-0.5, 0.5, _COMPONENTS), -np.ones(_COMPONENTS)]
        return {
            "first": np.vstack([layer(_HIDDEN, width), np.zeros(width)]),  # The last row is linear.
            "second": layer(_HIDDEN, _HIDDEN),
            "output": np.zeros((3 * _COMPONENTS, _HIDDEN)),
            "bias": np.concatenate(bias)[:, None],
        }

    weights = {
        "before": recurrence(),
        "after": recurrence(),
        "heads": [head() for _ in range(drawn)],
    }
    return dict(jax.tree.map(lambda a: a.astype(np.float32), weights))


def _activation(x: Any) -> Any:
    return jax.nn.hard_swish(1.5 * x) / 1.5


def _inputs(fixed: Tree, codes: Any) -> Any:
    """As (4, columns, ...). The last of the four is one, to flag the values that are known."""
    values = [own[:, x] for own, x in zip(fixed["inputs"], codes, strict=True)]
    return jnp.concatenate([jnp.stack(values, axis=1), jnp.ones((1, *codes.shape))])


def _only(known: Any, inputs: Any) -> Any:
    return (known * inputs).reshape(-1, *inputs.shape[2:])


def _so_far(given: Any, wanted: Any, column: int) -> Any:
    return jnp.concatenate([(given + wanted)[:column], given[column:]])


def _settings(fixed: Tree, constants: Any, steps: Any) -> Any:
    parts, shape = (constants, fixed["positions"][:, steps]), (len(steps), constants.shape[-1])
    return jnp.concatenate([jnp.broadcast_to(x, (len(x), *shape)) for x in parts])


def _flat(*parts: Any) -> Any:
    return jnp.concatenate([x.reshape(len(x), -1) for x in parts])


def _drive(weights: Tree, rows: Any, settings: Any) -> Any:
    drive = weights["drive"] @ _activation(weights["first"] @ _flat(rows, settings))
    return (drive + weights["bias"]).reshape(-1, *rows.shape[1:])


def _advance(weights: Tree, state: Any, drive: Any) -> Any:
    """What is new enters unbounded, so that extreme data can lead to an extreme state."""
    (gate, new), (shift, bend) = jnp.split(drive, 2), jnp.split(weights["state"] @ state, 2)
    return state + jax.nn.sigmoid(gate + shift) * (new + jnp.tanh(bend) - state)


def _states(weights: Tree, rows: Any, settings: Any, reverse: bool) -> Any:
    """At each step, the state that the steps on one side of it lead to."""
    return jax.lax.scan(
        lambda state, drive: (_advance(weights, state, drive), state),
        jnp.zeros((_STATE, rows.shape[-1]), np.float32),
        _drive(weights, rows, settings).swapaxes(0, 1),
        reverse=reverse,
    )[1].swapaxes(0, 1)


def _mixture(head: Tree, *parts: Any) -> Any:
    """Log weights, centres and log scales, as (components, values)."""
    first = head["first"] @ _flat(*parts)
    hidden = _activation(first[:-1])
    hidden += _activation(head["second"] @ hidden)
    logits, centres, scales = jnp.split(0.3 * head["output"] @ hidden + head["bias"], 3)
    return logits - jnp.log(sum(jnp.exp(logits))), centres + first[-1], jnp.clip(scales, -6, 3)


def _loss(weights: Tree, fixed: Tree, codes: Any, constants: Any, steps: Any) -> Any:
    """Over windows of `steps`. What lies beyond one is as if it were not observed."""
    given, wanted = fixed["given"][:, steps], fixed["wanted"][:, steps]
    settings, inputs = _settings(fixed, constants, steps), _inputs(fixed, codes)
    whole, total = _only(given + wanted, inputs), jnp.zeros(())
    context = (
        _states(weights["before"], whole, settings, False),
        _states(weights["after"], _only(given, inputs), settings, True),
        jnp.concatenate([0 * whole[:, :1], whole[:, :-1]], axis=1),
        settings,
    )
    for k, head in enumerate(weights["heads"]):
        logs, centres, scales = _mixture(head, *context, _only(_so_far(given, wanted, k), inputs))
        # A nearly determined column's steep gradients would drown the others' in the states.
        weight = jax.lax.stop_gradient(jnp.minimum(jnp.exp(logs + scales).sum(axis=0).mean(), 0.3))
        low, high = (fixed["edges"][k, codes[k].ravel() + side] for side in (0, 1))
        low, high, gap = (x * jnp.exp(-scales) for x in (low - centres, high - centres, high - low))
        low, high, gap = log_odds(low, high, gap)
        logs += jax.nn.log_sigmoid(high) + jax.nn.log_sigmoid(-low)
        logs += jnp.log(1e-9 - jnp.expm1(-gap))
        total -= 3 * weight * jnp.mean(jax.nn.logsumexp(logs, axis=0) * wanted[k].ravel())
    return total


@jax.jit
def _train(state: Any, fixed: Tree, batches: Any, rates: Any) -> Any:
    def step(state: Any, batch_and_rate: Any) -> Any:
        (weights, moments), (batch, rate) = state, batch_and_rate
        descent, moments = _ADAM.update(jax.grad(_loss)(weights, fixed, *batch), moments)
        weights = jax.tree.map(lambda w, d: w - rate * (d + _DECAY * w), weights, descent)
        return (weights, moments), None

    return jax.lax.scan(step, state, (batches, rates))[0]


@jax.jit
def _draw(weights: Tree, fixed: Tree, codes: Any, constants: Any, noise: Any) -> Any:
    """`codes`, with the wanted ones drawn by this uniform `noise`."""
    settings = _settings(fixed, constants, np.arange(len(noise))[:, None])
    masks = fixed["given"][..., None], fixed["wanted"][..., None]
    data = _only(masks[0], _inputs(fixed, codes))

    def step(past: Any, now: Any) -> Any:
        (before, last), ((row, after, setting, given, wanted), noise) = past, now
        for k, (head, (choice, level)) in enumerate(zip(weights["heads"], noise, strict=True)):
            known = _only(_so_far(given, wanted, k), _inputs(fixed, row))
            logs, centres, scales = _mixture(head, before, after, last, setting, known)
            chosen = (jnp.cumsum(jnp.exp(logs), axis=0)[:-1] < choice).sum(axis=0)
            root, odds = (3 * CUBIC) ** 0.5, jax.scipy.special.logit(level)
            unit = 2 / root * jnp.sinh(jnp.arcsinh(1.5 * root * odds) / 3)  # Solves the cubic.
            scores = centres + jnp.exp(scales) * unit
            score = scores[chosen, np.arange(len(chosen))].clip(-49, 49)
            code = jnp.searchsorted(fixed["edges"][k], score).astype(row.dtype) - 1
            row = row.at[k].set(jnp.where(wanted[k], code, row[k]))
        last, own = _only(given + wanted, _inputs(fixed, row)), weights["before"]
        return (_advance(own, before, _drive(own, last, setting)), last), row

    after = _states(weights["after"], data, settings, True)
    steps = [x.swapaxes(0, 1) for x in (codes, after, settings, *masks)]
    return jax.lax.scan(step, (0 * after[:, 0], 0 * data[:, 0]), (steps, noise))[1].swapaxes(0, 1)
