"""Imports run one way, as docs/architecture.md says."""

import ast

import pytest
from suite import ROOT

BASE = {"errors", "frame", "storage", "step", "bundle", "escaping"}
ALLOWED = {
    "api": set(),
    "transport": set(),
    "nn": {"api", "transport"},
    "data": {"api", "nn"},
    "gwdr": set(),
    "methods": {"api", "nn", "transport"},
    "plan": {"runs", "sources"},
    "reporting": {"data"},
    "stages": {"api", "nn", "data", "gwdr", "methods", "reporting", "runs", "sources"},
}


@pytest.mark.parametrize("layer", ALLOWED)
def test_a_layer_imports_only_what_lies_below_it(layer):
    files = [*(ROOT / "otgm").glob(f"{layer}.py"), *(ROOT / "otgm" / layer).glob("*.py")]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [
        f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    ]
    assert modules
    assert {module.split(".")[1] for module in modules if module.startswith("otgm.")} <= ALLOWED[
        layer
    ] | BASE | {layer}
