"""The density of one value as a small neural network. Importing this module imports JAX.

Its inputs are the parameters, the value's context, features of its position, and a few linear
projections of the parameters that belong to that position alone. It models what a regression
leaves of the value, as a mixture of nearly normal components and a logistic one. Their distribution
functions are cheap, so a count gets the probability of its interval.
"""

from functools import partial, reduce
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax

from likefree.arrays import Array
from likefree.learning.edges import stretched

Tree: TypeAlias = dict[str, Any]

# Units in a layer. Noise in the weights limits a long likelihood of few parameters, and capacity
# limits the others.
_NARROW, _WIDE, _FEW = 32, 48, 21
_PROJECTIONS = 4
# expit(u + 0.0173 u³) is a normal distribution function to within 0.0002.
CUBIC = 0.0173
_CUBICS = np.array([CUBIC] * 5 + [0], np.float32)[:, None, None]
_LEAST_WIDTH = 1e-4
_ADAM = optax.flatten(optax.chain(optax.clip_by_global_norm(2.0), optax.scale_by_adam(b2=0.99)))
# These programs run for about as long as they would take to compile with full optimisation.
_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # The older code generator is twice as quick, while it lasts.
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False
_compiled = partial(jax.jit, compiler_options=_OPTIONS)


def initial_weights(
    inputs: int, context: int, positions: tuple[int, int], rng: np.random.Generator
) -> Tree:
    hidden = _NARROW if inputs <= _FEW <= positions[0] else _WIDE

    def layer(rows: int, fan_in: float) -> Array:
        return rng.normal(0, fan_in**-0.5, (rows, hidden))

    normal = len(_CUBICS) - 1
    mixture = [0] * normal + [-2], [*np.linspace(-0.7, 0.7, normal), 0], [-0.7] * normal + [-0.3]
    weights = {
        "parameters": layer(inputs, 2 * inputs),
        "context": layer(context, 60),
        "position": layer(positions[1], 8),
        "projected": layer(_PROJECTIONS, 8),
        "gains": np.array([layer(inputs, 10 * inputs) for _ in range(2)]),
        "hidden": layer(hidden + 1, hidden),
        "gate": layer(hidden + 1, 4 * hidden),
        "output": np.zeros((3 * len(_CUBICS), hidden)),
        "bias": np.concatenate(mixture),
        "projections": np.zeros((positions[0], _PROJECTIONS, inputs)),
    }
    return {name: np.asarray(value, np.float32) for name, value in weights.items()}


def _log_terms(weights: Tree, fixed: Tree, inputs: Any, encoded: Any, positions: Any) -> Any:
    """The log probability of each value's interval, with shape (parameters, positions).

    `inputs` has a row for each set of parameters, and `encoded` one too, or one for them all. The
    weights' projections are those of `positions` alone. Only the regression sees all the inputs.
    """
    regression = inputs @ fixed["slopes"][positions].T
    inputs = inputs[:, : len(weights["parameters"])]
    projected = jnp.einsum("sv,pkv->spk", inputs, weights["projections"])
    projected += regression[..., None] * np.eye(1, _PROJECTIONS, dtype=np.float32)
    # Parameters often multiply what the context says, which sums learn only slowly.
    before, after = (1 + inputs @ weights["gains"])[:, :, None]
    first = (
        (inputs @ weights["parameters"])[:, None]
        + (encoded[..., 3:] - fixed["centre"]) @ (fixed["whitening"] @ weights["context"]) * before
        + fixed["positions"][positions] @ weights["position"]
        + projected @ weights["projected"]
    )
    hidden = _squareplus(first.reshape(-1, first.shape[-1]))
    gate, second = (hidden @ weights[name][:-1] + weights[name][-1] for name in ("gate", "hidden"))
    hidden = (hidden + gate * _squareplus(second)).reshape(first.shape) * after
    output = 0.5 * weights["output"] @ hidden.reshape(gate.shape).T + weights["bias"][:, None]
    logits, means, log_scales = output.reshape(3, len(_CUBICS), *regression.shape)

    precision, spread = jnp.exp(-jnp.clip(log_scales, -7, 4)), fixed["spreads"][positions]
    low, width = encoded[..., 1], encoded[..., 2] + _LEAST_WIDTH
    if "edges" in fixed:
        edged = jnp.isfinite(fixed["softness"][:, positions]).any(axis=0)
        pairs = zip(_from_edges(fixed, inputs, encoded, positions), (low, width), strict=True)
        low, width = (jnp.where(edged, *pair) for pair in pairs)
        # A density that is level at its edge has a standard logistic tail on this scale.
        precision = jnp.where(edged & (_CUBICS == 0), spread, precision)
    low, width = ((low - regression) / spread - means) * precision, width / spread * precision
    low, high, gap = log_odds(low, low + width, width, _CUBICS)
    # expit(high) − expit(low) is factor × exp(exponent), which is exact in both tails.
    factor = jnp.tanh(gap / 2) * (1 + jnp.exp(-gap))
    factor /= (1 + jnp.exp(-jnp.abs(low))) * (1 + jnp.exp(-jnp.abs(high)))
    exponent = jnp.minimum(high, 0) - jnp.maximum(low, 0)
    # Python's sum over the components compiles to one loop, and a reduction to several.
    shares, top = (
        jnp.exp(jnp.clip(logits, -30, 30)),
        reduce(jnp.maximum, jax.lax.stop_gradient(exponent)),
    )
    return top + jnp.log(sum(shares * factor * jnp.exp(exponent - top)) / sum(shares))


def log_odds(low: Any, high: Any, width: Any, cubic: Any = CUBIC) -> tuple[Any, Any, Any]:
    """Those of a component's distribution function at an interval's ends, and their difference."""
    gap = width * (1 + cubic * (low * low + low * high + high * high))
    return low * (1 + cubic * low * low), high * (1 + cubic * high * high), gap


def _from_edges(fixed: Tree, inputs: Any, encoded: Any, positions: Any) -> tuple[Any, Any]:
    """The lower end and the width of each value's interval, measured from its edges."""
    edges, softness = inputs @ fixed["edges"][:, positions].mT, fixed["softness"][:, positions]
    start, slope = stretched(jnp, encoded[..., 1], edges, softness)
    end, _ = stretched(jnp, encoded[..., 1] + encoded[..., 2], edges, softness)
    return start - fixed["offsets"][positions], jnp.maximum(end - start, _LEAST_WIDTH * slope)


def _squareplus(x: Any) -> Any:
    return (x + jnp.sqrt(x * x + 1) - 1) / 2


@partial(_compiled, static_argnames="gradient")
def evaluate(weights: Tree, fixed: Tree, inputs: Any, encoded: Any, gradient: bool) -> Any:
    """Log-likelihoods of whole data sets, then any gradients, along the last axis; and the terms.

    `inputs` come in blocks that fit the cache. So does `encoded`, unless it is one data set.
    """

    def of_block(inputs: Any, encoded: Any = encoded) -> Any:
        def log_likelihoods(inputs: Any) -> Any:
            # Leaving out a constant saves the sum its precision.
            constant = jnp.log(jnp.minimum(encoded[..., 2], 1) + _LEAST_WIDTH)
            terms = _log_terms(weights, fixed, inputs, encoded, slice(None)) - constant
            return jnp.maximum(terms, fixed["floors"]).sum(axis=1), terms

        if not gradient:
            logs, terms = log_likelihoods(inputs)
            return logs[:, None], terms
        logs, pull, terms = jax.vjp(log_likelihoods, inputs, has_aux=True)
        return jnp.column_stack([logs, *pull(jnp.ones_like(logs))]), terms

    blocks = (inputs, encoded) if encoded.ndim == 4 else (inputs,)
    return jax.lax.map(lambda block: of_block(*block), blocks)


def start_training(weights: Tree) -> Any:
    shared = {name: value for name, value in weights.items() if name != "projections"}
    shapes = jax.eval_shape(_ADAM.init, shared)
    return on_device((weights, jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)))


@_compiled
def train(state: Any, fixed: Tree, batches: Any, rates: Any, decay: Any, own_rate: Any) -> Any:
    """A step of Adam with weight decay for each batch of (inputs, encoded, positions).

    A batch reaches few positions, whose projections take a normalised step times `own_rate`.
    """

    def step(state: Any, batch_and_rate: Any) -> Any:
        (weights, moments), (batch, rate) = state, batch_and_rate
        shared = dict(weights)
        table = shared.pop("projections")
        own = table[batch[2]]
        gradient, of_own = jax.grad(
            lambda shared, own: _log_terms(shared | {"projections": own}, fixed, *batch).mean(),
            argnums=(0, 1),
        )(shared, own)
        ascent, moments = _ADAM.update(gradient, moments)
        shared = jax.tree.map(lambda w, a: w + rate * (a - decay * w), shared, ascent)
        ascent = own_rate * of_own / jnp.sqrt(jnp.mean(of_own**2) + 1e-12)
        table = table.at[batch[2]].add(rate * (ascent - decay * own))
        return (shared | {"projections": table}, moments), None

    return jax.lax.scan(step, state, (batches, rates))[0]


def on_device(tree: Any) -> Any:
    """For arrays that serve many calls. A network this small is fastest on the processor."""
    return jax.device_put(tree, jax.devices("cpu")[0])
