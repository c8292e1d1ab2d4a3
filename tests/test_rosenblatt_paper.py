import runpy
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "examples" / "rosenblatt_paper.py"


def test_the_study_on_a_small_scale(tmp_path, monkeypatch):
    sizes = [
        "--replicates",
        "6",
        "--simulations",
        "4000",
        "--keep",
        "60",
        "--infer-simulations",
        "1000",
    ]
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), *sizes, "--out", str(tmp_path)])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    assert len(list(tmp_path.glob("*.png"))) == 2
    lines = (tmp_path / "rosenblatt-table-1.md").read_text(encoding="utf-8").splitlines()
    ratios = [float(line.split("|")[5]) for line in lines[2:] if "bound" not in line]
    assert len(ratios) == 4 * 7
    # RMSE over the Cramér–Rao bound. Ignoring the data would give from 6 to 35.
    assert max(ratios) < 3.5
    assert 0.6 < sum(ratios) / len(ratios) < 1.9
