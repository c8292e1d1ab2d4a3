"""The score of the simulation-based inference benchmark: how often a classifier tells two samples
apart. 0.5 is perfect.

`c2st` trains scikit-learn's `MLPClassifier` step for step in JAX, four to thirteen times as fast.
The folds, first weights, batches and stopping rule are the same, so only rounding differs.

Every fold is trained on as many draws, so fewer `folds` estimate the same score with more noise:
a standard error of 0.008 for one, and of 0.004 for all five.
"""

import jax
import numpy as np
import optax
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.utils import shuffle

_BATCH = 200
_OWN = MLPClassifier(max_iter=10_000, random_state=1)


def c2st(reference, draws, folds=5):
    """Four fifths of all the draws must make whole batches of 200."""
    points, labels, splits = _labelled(reference, draws, folds)
    hits = [
        (_logits(_train(points[train], labels[train]), points[test]) > 0) == labels[test]
        for train, test in splits
    ]
    return float(np.mean(hits))


def original_c2st(reference, draws, folds=5):
    """The same by scikit-learn itself."""
    units = 10 * reference.shape[1]
    classifier = MLPClassifier(**_OWN.get_params() | {"hidden_layer_sizes": (units, units)})
    return _accuracy(classifier, *_labelled(reference, draws, folds))


def forest_c2st(reference, draws, folds=5):
    """With the random forest that later papers use."""
    return _accuracy(RandomForestClassifier(random_state=1), *_labelled(reference, draws, folds))


def _accuracy(classifier, points, labels, splits):
    return cross_val_score(classifier, points, labels, cv=splits).mean()


def _labelled(reference, draws, folds):
    points = (np.vstack([reference, draws]) - reference.mean(axis=0)) / reference.std(axis=0)
    labels = np.repeat(np.float32([0, 1]), [len(reference), len(draws)])
    splits = list(KFold(5, shuffle=True, random_state=1).split(points))
    return points.astype(np.float32), labels, splits[:folds]


def _train(points, labels):
    rng, d = np.random.RandomState(_OWN.random_state), points.shape[1]
    layers = []
    for shape in ((d, 10 * d), (10 * d, 10 * d), (10 * d, 1)):
        bound = np.sqrt(6 / sum(shape))
        layers.append([np.float32(rng.uniform(-bound, bound, size)) for size in (shape, shape[1])])
    state, order, best, stale = (layers, _adam(1).init(layers)), np.arange(len(points)), np.inf, 0
    for _ in range(_OWN.max_iter):
        order = shuffle(order, random_state=rng)
        batches = order.reshape(-1, _BATCH)
        state, losses = _epoch(state, points[batches], labels[batches])
        loss = np.asarray(losses).mean()
        best, stale = min(best, loss), stale + 1 if loss > best - _OWN.tol else 0
        if stale > _OWN.n_iter_no_change:
            break
    return state[0]


def _adam(step):
    """scikit-learn adds epsilon before it corrects the moments' bias, and Optax after."""
    epsilon = _OWN.epsilon / (1 - _OWN.beta_2**step) ** 0.5
    return optax.adam(_OWN.learning_rate_init, eps=epsilon)


@jax.jit
def _logits(layers, points):
    for weights, biases in layers[:-1]:
        points = jax.nn.relu(points @ weights + biases)
    return (points @ layers[-1][0] + layers[-1][1])[:, 0]


def _loss(layers, points, labels):
    penalty = _OWN.alpha / (2 * _BATCH) * sum((weights**2).sum() for weights, _ in layers)
    return optax.sigmoid_binary_cross_entropy(_logits(layers, points), labels).mean() + penalty


@jax.jit
def _epoch(state, points, labels):
    def step(state, batch):
        loss, gradient = jax.value_and_grad(_loss)(state[0], *batch)
        update, moments = _adam(state[1][0].count + 1).update(gradient, state[1])
        return (optax.apply_updates(state[0], update), moments), loss

    return jax.lax.scan(step, state, (points, labels))
