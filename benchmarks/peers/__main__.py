"""The far side of `ask`."""

import json
import sys
from importlib import import_module
from pathlib import Path

peer, job, arguments, answer = sys.argv[1:]
result = getattr(import_module(f"benchmarks.peers.with_{peer}"), job)(**json.loads(arguments))
Path(answer).write_text(json.dumps(result, default=lambda array: array.tolist()))
