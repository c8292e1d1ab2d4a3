"""Two packages for fractional Gaussian noise."""

import fbm
import numpy as np
import whittlehurst

from benchmarks.timing import seconds


def fgn(H, n):
    """Seconds for each series."""
    few = H[: max(1, 20_000 // n)]
    return {
        "whittlehurst": seconds(lambda: [whittlehurst.fbm(h, n) for h in H]) / len(H),
        "fbm": seconds(lambda: [fbm.fgn(n, h) for h in few], 1) / len(few),
    }


def whittle(batch):
    return [float(whittlehurst.whittle(series)) for series in np.array(batch)]
