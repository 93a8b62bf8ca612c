"""Imports run one way, in the order in which data move."""

import ast
from collections import Counter

from suite import ROOT

ORDER = "errors store host ragged transport api nn data datasets gwdr methods "
ORDER += "config plan evaluation reporting stages"
FILES = [path for path in (ROOT / "otgm").rglob("*.py") if not path.stem.startswith("__")]


def level(module):
    names = ORDER.split()
    return names.index(module) if module in names else len(names)


def test_no_package_imports_a_later_one():
    backwards = []
    for path in FILES:
        own = path.relative_to(ROOT / "otgm").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("otgm."):
                backwards += [(path.name, node.module)] * (level(node.module.split(".")[1]) > level(own))
    assert backwards == []


def test_no_two_files_share_a_name():
    assert [name for name, count in Counter(path.name for path in FILES).items() if count > 1] == []
