"""The example script for the nuisance-parameter paper, run small."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "nuisance_paper.py"))


def test_closed_form_of_the_poisson_ratio_is_the_integral():
    problem = SCRIPT["poisson_ratio"]([3, 1], [0, 2, 5], shape=2.0, rate=0.5)
    prior = stats.gamma(2, scale=2)

    def integrated(ratio):
        second = np.linspace(0, 80, 20_001)
        weights = second * prior.pdf(ratio * second) * prior.pdf(second)
        chances = stats.poisson.pmf(4, 2 * ratio * second) * stats.poisson.pmf(7, 3 * second)
        return np.log(integrate.simpson(weights * chances) / integrate.simpson(weights))

    expected = problem.integrated(3.0) - problem.integrated(0.5)
    assert integrated(3.0) - integrated(0.5) == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
def test_script(tmp_path, capsys):
    SCRIPT["main"](["--simulations", "40000", "--figures", str(tmp_path)])
    rows = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines() if line}
    _, _, maximum, exact, profile, *_ = rows["sigma"]
    assert abs(float(maximum) - float(exact)) < 0.03 < 0.2 < float(exact) - float(profile)
    assert float(rows["400"][2]) > 3 * float(rows["291,600"][2])
    assert len(list(tmp_path.glob("*.png"))) == 2
