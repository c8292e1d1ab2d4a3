"""Run lf.infer on problems with exact posteriors, and say how close it comes."""

import argparse
import json
import os
import sys
from pathlib import Path

# Idle BLAS threads spin, which would count as CPU time.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from benchmarks.suite import report
from benchmarks.suite.answers import answer
from benchmarks.suite.coverage import with_coverage
from benchmarks.suite.problems import select
from benchmarks.suite.runs import run
from benchmarks.suite.verify import LIMIT, mismatches


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="problems or kinds; all by default")
    add("--data", type=int, nargs="+", default=[1, 2, 3], metavar="N", help="which data sets")
    add("--simulations", type=int, help="the budget; by default 20,000, or the problem's own")
    add("--seed", type=int, default=0, help="of lf.infer; the data sets stay the same")
    add("--verbose", action="store_true", help="each quantity's figures, warnings and tracebacks")
    add("--json", type=Path, metavar="FILE", help="append each run to FILE as a line of JSON")
    add("--coverage", action="store_true", help="with --totals: the exact mass in 90%% intervals")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--totals", type=Path, metavar="FILE", help="print the runs of such a file, and totals")
    add("--list", action="store_true", help="name the problems")
    add("--exact", action="store_true", help="compute the exact answers again")
    add("--verify", action="store_true", help="test the likelihoods against the simulators")
    return parser.parse_args()


def infer_all(problems, options):
    for problem in problems:
        for number in options.data:
            record = run(problem, number, options.simulations, options.seed)
            if options.json:
                with options.json.open("a", encoding="utf-8") as file:
                    print(json.dumps(record), file=file)
            yield record


def recorded(path, problems):
    """The runs in a file. One that was repeated counts once, with its last result."""
    records = map(json.loads, path.read_text("utf-8").splitlines())
    last = {(r["problem"], r["data"], r["simulations"], r["seed"]): r for r in records}
    names = {problem.name for problem in problems}
    return [record for record in last.values() if record["problem"] in names]


def show(records, verbose):
    """Print runs as they come, then their totals, and return whether none raised."""
    print(report.HEADER, flush=True)
    shown = []
    for record in records:
        print(report.describe(record, verbose), flush=True)
        shown.append(record)
    if not shown:
        sys.exit("There are no runs of these problems.")
    print(f"\n{report.describe_totals(shown)}")
    return not any("error" in record for record in shown)


def verify(problem):
    scores = mismatches(problem)
    passed = all(abs(score) < LIMIT for score in scores.values())
    figures = ", ".join(f"{name} {score:+.1f}" for name, score in scores.items())
    print(f"{problem.name:24} {'passed' if passed else 'FAILED'}  {figures}", flush=True)
    return passed


def main():
    options = arguments()
    problems = select(options.names)
    if options.list:
        for problem in problems:
            print(f"{problem.kind:14} {problem.name}")
    elif options.exact:
        for problem in problems:
            for number in options.data:
                found = answer(problem, number, recompute=True)
                print(f"{found['data set']:26} {found['checks']}", flush=True)
    elif options.verify:
        sys.exit(sum(not verify(problem) for problem in problems) > 0)
    elif options.totals:
        records = recorded(options.totals, problems)
        show(with_coverage(records, problems) if options.coverage else records, options.verbose)
    else:
        sys.exit(not show(infer_all(problems, options), options.verbose))


if __name__ == "__main__":
    main()
