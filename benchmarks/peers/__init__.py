"""Other libraries' versions of our jobs, each run in an environment of its own."""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
REQUIREMENTS = {
    "abcpp": ["abcpp==1.0.0", "scipy"],
    "elfi": ["elfi==0.8.8"],
    "pyabc": ["pyabc==0.13.1"],
    "pymc": ["pymc==5.28.5"],
    "series": ["fbm", "whittlehurst"],
}


def python_of(peer):
    """The peer's interpreter, installed under .peers on first use."""
    home = ROOT / ".peers" / peer
    python, done = home / "bin" / "python", home / "installed"
    if not done.exists():
        print(f"Installing {peer}...", file=sys.stderr)
        venv.create(home, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[peer]], check=True)
        done.touch()
    return python


def cached(study, key, make):
    """The arrays that `make` returns, kept under .peers."""
    import numpy as np  # A peer's own environment may lack it.

    path = ROOT / ".peers" / f"{study}.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if key not in known:
        known[key] = [np.asarray(part).tolist() for part in make()]
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(known))
    return map(np.array, known[key])


def ask(peer, job, **arguments):
    """The result of `benchmarks.peers.with_<peer>.<job>(**arguments)`, which JSON carries."""
    with tempfile.TemporaryDirectory() as folder:
        message = Path(folder) / "message.json"
        message.write_text(json.dumps(arguments))
        command = [python_of(peer), "-m", "benchmarks.peers", peer, job, message]
        run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"{peer} failed at {job}:\n{run.stderr[-3000:]}")
        return json.loads(message.read_text())
