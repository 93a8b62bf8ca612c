"""`make install` refuses the same Pythons as pip, before it makes an environment."""

import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet
from suite import ROOT

# Runs `-c` as a Python of another version would, and stops at `-m venv`.
PYTHON = """#!{python} -S
import sys
sys.version, sys.version_info = "{version}", (*map(int, "{version}".split(".")), "final", 0)
exec(sys.argv[2]) if sys.argv[1] == "-c" else sys.exit("making the environment")
"""


@pytest.mark.parametrize("version", ["3.10.13", "3.11.3", "3.11.4", "3.13.9", "3.14.0"])
def test_a_python_without_wheels_is_named(tmp_path, version):
    (python := tmp_path / "python").write_text(PYTHON.format(python=sys.executable, version=version))
    python.chmod(0o755)
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    words = ["make", "--file", ROOT / "Makefile", "install", f"PYTHON={python}"]
    said = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stderr
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    supported = version in SpecifierSet(project["requires-python"])
    assert ("making the environment" in said, f"This is {version}." in said) == (supported, not supported)
