"""Run the speed benchmarks, or those named as arguments, and print a Markdown table."""

import os
import pkgutil
import sys
import warnings
from importlib import import_module

# Idle BLAS threads spin, which would count as CPU time against whoever started them.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from benchmarks import speed
from likefree import LikefreeWarning


def main():
    warnings.simplefilter("ignore", LikefreeWarning)  # Many of these runs are tiny on purpose.
    known = [module.name for module in pkgutil.iter_modules(speed.__path__)]
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no benchmark {', '.join(unknown)}; there are {', '.join(known)}.")
    print("| Job | Against | Ratio | Target | Measured |\n| --- | --- | ---: | ---: | --- |")
    for name in sys.argv[1:] or known:
        for row in import_module(f"benchmarks.speed.{name}").measure():
            ratio = f"{row.ratio:,.0f}" if row.ratio >= 100 else f"{row.ratio:.3g}"
            target = f"{row.target:g}{'' if row.ratio >= row.target else ', **missed**'}"
            print(f"| {row.job} | {row.against} | {ratio} | {target} | {row.detail} |", flush=True)


if __name__ == "__main__":
    main()
