"""What is settled in closed form before a likelihood is trained: edges, signs and layout."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from likefree.learning.edges import Edges, stretched
from likefree.learning.encoding import Encoding
from likefree.learning.structure import idle_places, unstacked

pytestmark = pytest.mark.filterwarnings("error")
COLUMN = np.arange(40)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fitted(edges, inputs, side):
    slopes = edges.slopes[side]
    return (inputs @ slopes[:, :-1].T + slopes[:, -1]) * edges.spreads + edges.centres


def test_a_frontier_is_found_far_more_precisely_than_by_least_squares(rng):
    theta, x = rng.normal(size=(4000, 2)), rng.uniform(-1, 1, 40)
    frontier = 2 + 0.1 * (theta[:, :1] + theta[:, 1:] * x)
    edges = Edges.fit(theta, frontier - rng.exponential(size=(4000, 40)), [COLUMN], apart=True)
    assert np.isfinite(edges.softness).tolist() == [[False] * 40, [True] * 40]
    least_squares = np.sqrt(3 / 4000)
    assert np.sqrt(np.mean((fitted(edges, theta, 1) - frontier) ** 2)) < least_squares / 5


def test_the_size_of_a_binomial_is_its_edge(rng):
    size = rng.integers(18, 23, (3000, 1))
    edges = Edges.fit(size - 20.0, 1.0 * rng.binomial(size, 0.85, (3000, 40)), [COLUMN], False)
    np.testing.assert_allclose(fitted(edges, size - 20.0, 1) - size, 0.5, atol=0.02)


def test_a_code_lies_beyond_all_other_values_whatever_its_number(rng):
    delay = rng.uniform(0.2, 0.4, (3000, 1))
    times = delay + rng.exponential(0.5, (3000, 40))
    intervals = []
    for code in (-999, 0, 99):
        coded = np.where(times > 1.5, code, times)
        edges = Edges.fit(10 * delay - 3, coded, [COLUMN], apart=False)
        intervals.append(edges.intervals(coded[:50]))
    np.testing.assert_allclose(intervals[1:], [intervals[0]] * 2)
    low, late = intervals[0][..., 0], times[:50] > 1.5
    assert low[late].min() >= low[~late].max()


@pytest.mark.parametrize(
    "simulate",
    [
        lambda rng, a: rng.normal(a, 1, (len(a), 40)),
        lambda rng, a: np.exp(a) * rng.standard_t(2, (len(a), 40)),
        lambda rng, a: rng.lognormal(a / 5, 0.7, (len(a), 40)),
        lambda rng, a: 1.0 * rng.poisson(np.exp(a / 5 + 1), (len(a), 40)),
        lambda rng, a: 1.0 * rng.binomial(10, stats.norm.cdf(a), (len(a), 40)),
    ],
)
@pytest.mark.parametrize("apart", [False, True])
def test_tails_and_fixed_bounds_are_no_edges(rng, simulate, apart):
    a = rng.normal(size=(3000, 1))
    assert Edges.fit(a, simulate(rng, a), [COLUMN], apart) is None


def test_small_sites_that_often_count_zero_lend_no_edge_to_the_others(rng):
    effects = rng.normal(size=(4000, 15))
    counts = rng.binomial(np.geomspace(5, 300, 15).astype(int), stats.norm.cdf(effects / 3 - 0.6))
    assert Edges.fit(effects, 1.0 * counts, [np.arange(15)], apart=True) is None


@given(st.floats(-3, 3), st.floats(1e-3, 1), st.sampled_from([np.inf, 0.01]))
def test_the_stretch_has_the_slope_that_it_states(x, lower, upper):
    values, slopes = stretched(np, x + np.array([-1e-7, 0, 1e-7]), [-1, 1], [lower, upper])
    assert (values[2] - values[0]) / 2e-7 == pytest.approx(slopes[1], rel=1e-4)


def test_signed_times_become_a_sign_and_a_size(rng):
    times = 0.3 + rng.exponential(size=(200, 40))
    signed = rng.choice([-1, 1], times.shape) * times
    values = Encoding.fit(signed, [COLUMN[:, None]]).values(signed)
    np.testing.assert_array_equal(values[:, ::2], signed > 0)
    np.testing.assert_array_equal(values[:, 1::2], times)
    assert len(Encoding.fit(rng.normal(size=(200, 40)), [COLUMN[:, None]])) == 40


def test_only_values_that_tell_nothing_are_idle(rng):
    theta, data = rng.uniform(-1, 1, (3000, 2)), rng.normal(size=(3000, 40))
    data[:, 3] += theta[:, 0] - data[:, 30]  # The noise at 30 helps to read the value at 3.
    data[:, 11] *= np.exp(theta[:, 1])
    data[:, 21] = theta[:, 1] * data[:, 20] + np.sqrt(1 - theta[:, 1] ** 2) * data[:, 21]
    idle = idle_places(theta, data, [COLUMN[:, None]], None)
    assert np.setdiff1d(COLUMN, idle).tolist() == [3, 11, 20, 21, 30]
    faint = data + 0.1 * theta[:, :1]
    assert not len(idle_places(theta, faint, [COLUMN[:, None]], None))


def test_related_series_end_to_end_become_columns(rng):
    first, second, places = *rng.normal(size=(2, 500, 60)), np.arange(120)[:, None]
    assert unstacked(np.hstack([first, second + first / 2]), places, 6).shape == (60, 2)
    assert unstacked(np.hstack([first, second]).cumsum(axis=1), places, 6).shape == (120, 1)
