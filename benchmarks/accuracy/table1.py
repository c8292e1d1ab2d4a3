"""Hold the table that examples/rosenblatt_paper.py wrote against the paper's and the targets.

python -m benchmarks.accuracy.table1 rosenblatt-table-1.md
"""

import sys
from pathlib import Path

import numpy as np

DISTANCES = ("ks", "cvm", "kl", "hellinger")
# Rifo and Andrade's Table 1: the mean and sd of the posterior mean, for each distance.
PAPER = {
    0.1: ((0.1016, 0.0065), (0.1008, 0.0068), (0.1062, 0.0046), (0.1001, 0.0054)),
    0.2: ((0.2027, 0.0109), (0.2002, 0.0100), (0.2091, 0.0094), (0.2006, 0.0066)),
    0.3: ((0.3110, 0.0209), (0.3070, 0.0186), (0.3259, 0.0105), (0.3027, 0.0130)),
    0.4: ((0.3952, 0.0165), (0.3935, 0.0125), (0.3708, 0.0111), (0.3958, 0.0110)),
}


def main(path):
    rows = [line.split("|") for line in Path(path).read_text(encoding="utf-8").splitlines()[2:]]
    rmse = {(float(row[1]), row[2].strip()): float(row[4]) for row in rows}
    ratios = [
        [
            rmse[D, name] / np.hypot(mean - D, sd)
            for name, (mean, sd) in zip(DISTANCES, cells, strict=True)
        ]
        for D, cells in PAPER.items()
    ]
    print(f"RMSE over the paper's, for {', '.join(DISTANCES)}:\n{np.round(ratios, 2)}")

    def worst_over_bound(method):
        return max(rmse[D, method] / rmse[D, "Cramér–Rao bound"] for D in PAPER)

    checks = (
        ("worst cell over the paper's", np.max(ratios), 1.10),
        ("mean over the paper's", np.mean(ratios), 0.80),
        ("exact over the bound", worst_over_bound("exact"), 1.08),
        ("infer over the bound", worst_over_bound("infer"), 1.10),
    )
    for name, value, target in checks:
        print(f"{name}: {value:.3f}, {'within' if value <= target else 'MISSES'} {target}")
    return any(value > target for _, value, target in checks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
