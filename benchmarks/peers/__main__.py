"""The far side of `ask`: it replaces the arguments in a file by the result."""

import json
import sys
from importlib import import_module
from pathlib import Path

peer, job, message = sys.argv[1:]
arguments = json.loads(Path(message).read_text())
result = getattr(import_module(f"benchmarks.peers.with_{peer}"), job)(**arguments)
Path(message).write_text(json.dumps(result, default=lambda array: array.tolist()))
