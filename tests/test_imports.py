"""Imports run one way only, as docs/architecture.md lays them out."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "likefree"
ROWS = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"), re.M)
LAYERS = {name: level for level, row in enumerate(ROWS) for name in re.findall(r"`(\w+)`", row)}
SHOWING = ("plot", "report")


def imported_modules(node):
    if isinstance(node, ast.FunctionDef) and node.name in SHOWING:
        return
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "a relative import would hide its layer"
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    else:
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    yield from (name.split(".")[1] for name in names if name.startswith("likefree."))
    for child in ast.iter_child_nodes(node):
        yield from imported_modules(child)


def upward_imports(module, source):
    found = set(imported_modules(ast.parse(source))) - {"__version__"}
    return sorted(name for name in found if LAYERS.get(name, len(ROWS) - 1) > LAYERS[module])


def test_no_module_imports_from_a_later_layer():
    faults = {}
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not module.startswith("__") and (
            found := upward_imports(module, path.read_text("utf-8"))
        ):
            faults[str(path.relative_to(PACKAGE))] = found
    assert faults == {}


def test_an_upward_import_is_found_wherever_it_hides():
    source = "def run():\n    from likefree.samplers.smc import smc\n    from likefree import check"
    assert upward_imports("running", source) == ["check", "samplers"]
