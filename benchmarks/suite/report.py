"""The printed lines of runs and of their totals."""

import numpy as np

from benchmarks.suite.runs import extremes, verdict

HEADER = (
    f"{'problem':24} data {'mean off':>8} {'sd ratios':>15}  verdict warned {'CPU s':>6}"
    f" {'beyond':>6}  worst"
)


def describe(record, verbose=False):
    start = f"{record['problem']:24} {record['data']:4}"
    if "error" in record:
        trace = record["error"].strip()
        return f"{start} error: {trace if verbose else trace.splitlines()[-1]}"
    figures = record["quantities"]
    off, least, greatest = extremes(figures)
    lines = [
        f"{start} {off:8.2f} {least:5.2f} to {greatest:6.2f}  {verdict(figures):7} "
        f"{'yes' if record['warnings'] else 'no':6} {record['cpu']:6.1f} {record['learning']:6.1f}"
        f"  {max(figures, key=lambda label: _distance(figures[label]))}"
    ]
    if verbose:
        lines += [_describe_quantity(label, one) for label, one in figures.items()]
        lines += [f"    warning: {text}" for text in record["warnings"]]
    return "\n".join(lines)


def _distance(one):
    """How many times the limits of "close" a quantity is from the exact answer."""
    return max(abs(one["off"]) / 0.5, abs(np.log(max(one["ratio"], 1e-9))) / np.log(1.25))


def _describe_quantity(label, one):
    line = (
        f"    {label:20} {one['mean']:10.4g} ± {one['sd']:<9.3g} exact {one['exact mean']:10.4g} ± "
        f"{one['exact sd']:<9.3g} off {one['off']:+6.2f}  ratio {one['ratio']:5.2f}"
    )
    if "total variation" in one:
        line += f"  total variation {one['total variation']:.2f}"
    return line


def totals(records):
    """The figures of some runs. One that raised counts against the share that are close."""
    done = [record for record in records if "error" not in record]
    close = [record for record in done if verdict(record["quantities"]) == "close"]
    figures = {
        "runs": len(records),
        "errors": len(records) - len(done),
        "close": len(close) / len(records),
        "far, silent": sum(map(_silently_far, done)),
        "close, warned": sum(bool(record["warnings"]) for record in close),
    }
    if done:
        ranges = [extremes(record["quantities"])[1:] for record in done]
        figures["sd ratio"] = np.median([max(1 / max(low, 1e-9), high) for low, high in ranges])
        for name, key in (("CPU", "cpu"), ("beyond", "learning")):
            seconds = [record[key] for record in done]
            figures |= {name: np.median(seconds), f"most {name}": max(seconds)}
        if "covered" in done[0]:
            figures["covered"] = np.mean([record["covered"] for record in done])
    return figures


def _silently_far(record):
    return verdict(record["quantities"]) == "far" and not record["warnings"]


_FORMATS = {"runs": "d", "errors": "d", "close": ".0%", "far, silent": "d", "close, warned": "d"}
_FORMATS |= {"sd ratio": ".2f", "covered": ".1%"}
_FORMATS |= dict.fromkeys(["CPU", "most CPU", "beyond", "most beyond"], ".1f")


def describe_totals(records):
    groups = {}
    for record in records:
        groups.setdefault(record["kind"], []).append(record)
    lines = [f"{'kind':14}" + "".join(f"  {name:>5}" for name in _FORMATS)]
    for kind, group in (groups | {"all": records}).items():
        figures = totals(group)
        cells = (
            f"{format(figures[name], form) if name in figures else '':>{max(len(name), 5) + 2}}"
            for name, form in _FORMATS.items()
        )
        lines.append(f"{kind:14}" + "".join(cells))
    lines.append(
        "sd ratio: the median of each run's worst, inverted if below 1. CPU: median seconds. "
        "beyond: less the simulator and summary."
    )
    silent = {}
    for record in records:
        if "error" not in record and _silently_far(record):
            silent.setdefault(record["problem"], []).append(str(record["data"]))
    if silent:
        names = (f"{name} ({', '.join(numbers)})" for name, numbers in silent.items())
        lines.append(f"Far off with no warning: {', '.join(names)}")
    return "\n".join(lines)
