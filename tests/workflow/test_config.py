import subprocess
import sys

import pytest
from suite import cells_of, plan_of, small

from otgm.cli import main
from otgm.config.layers import as_layer, read_layer
from otgm.config.loading import load_config
from otgm.config.names import METHOD_SOURCES
from otgm.workflow.plan import Plan


def config_from(tmp_path, text):
    (tmp_path / "my.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config([read_layer(tmp_path / "my.yaml")])


@pytest.mark.parametrize(
    ("flags", "text", "message"),
    [
        ("--methods otmg", "", "Unknown method 'otmg'. Did you mean 'otgm'?"),
        ("--datasets wilow", "", "Unknown data set 'wilow'"),
        ("--experiments speed", "", "Unknown experiment 'speed'"),
        ("--preset quick", "", "Unknown preset 'quick'"),
        ("--methods absent.py", "", "absent.py does not exist"),
        ("--data-dir absent --datasets willow", "", "absent does not exist"),
        ("--datasets digits --experiments noise", "", "nothing in common"),
        ("--seeds -1", "", "'seeds.0'"),
        ("--out {x}", "", "braces"),
        ("--set training.stepz=3", "", "--set: Unknown config key 'training.stepz'"),
        ("--set training.steps=many", "", "Bad value 'many'"),
        ("--set training.steps", "", "KEY=VALUE"),
        ("", "training: {steps: yes}", "not yes or no"),
        ("", "experiments: {partial: {outlier: 3}}", "'experiments.partial.outlier'"),
        ("", "seed: 1", "my.yaml: Unknown config key 'seed'"),
        ("", "training: {step: 1}", "Unknown config key 'training.step'"),
        ("", "training: {steps: 0}", "'training.steps'"),
        ("", "training: 5", "`key: value` lines"),
        ("", "methods: {otgm: {options: {betta: 1}}}", "Unknown otgm option 'betta'"),
        ("", "methods: {otgm-trust: {options: {betta: 1}}}", "Did you mean 'beta'?"),
        ("", "methods: {infonce: {options: {beta: 1}}}", "infonce has no options"),
        ("", "methods: {kmeans: {source: otgm}}", "built-in method"),
        ("", "methods: {url: {source: otgm}}", "built-in method"),
        ("", "methods: {mine: {}}", "needs a `source`"),
        ("", "methods: {otgm: {source: my.py}}", "built-in method"),
        ("", "datasets: {mine: {table: absent.csv}}", "absent.csv does not exist"),
        ("", "backbone: {weights: absent}", "absent does not exist"),
        ("", "seeds: [1]\nseeds: [2]", "my.yaml, line 2 is not valid YAML: 'seeds' is given twice"),
        ("", "training:\n\tsteps: 3", "Indent with spaces"),
        ("", "- seeds", "must hold `key: value` lines"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(tmp_path, monkeypatch, capsys, flags, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.yaml").write_text(text)
    assert main(["run", "--config", "my.yaml", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["my.yaml"]


@pytest.mark.parametrize(
    "text",
    [
        "Seeds: 4, 5\nMethods: OTGM bbgm\nTraining:\n  Learning-Rate: 1e-3\nbackbone:\n",
        "\ufeffseeds: [4, 5]\r\nmethods:\r\n- otgm\r\n- bbgm\r\ntraining: {learning_rate: '0.001'}\r\n",
        "seeds: [4, 5]\nselect: {methods: [otgm, bbgm]}\ntraining: {learning_rate: 0.001}".encode("utf-16"),
    ],
)
def test_a_config_as_people_type_it(tmp_path, text):
    clean = "seeds: [4, 5]\nmethods: [otgm, bbgm]\ntraining: {learning_rate: 0.001}"
    assert Plan(config_from(tmp_path, text)).recipes == Plan(config_from(tmp_path, clean)).recipes


def test_paths_are_relative_to_the_config_and_own_entries_join(tmp_path):
    for name in ("a.py", "b.csv"):
        (tmp_path / name).touch()
    config = config_from(
        tmp_path, "preset: paper\nout: here\nmethods: {001: {source: a.py}}\ndatasets: {no: {table: b.csv}}"
    )
    assert (config.out, config.datasets["no"].table) == (tmp_path / "here", tmp_path / "b.csv")
    assert {"otgm", "001"} <= set(config.select.methods)
    assert config.select.datasets == ["no"]
    assert load_config([as_layer(config.model_dump(mode="json"), tmp_path)]) == config


def test_every_method_gets_the_same_budget_and_noise(tmp_path):
    select = {"datasets": ["willow"], "methods": list(METHOD_SOURCES), "experiments": ["noise"]}
    sweep = {"noise": {"rates": [0, 0.3]}}
    plan = plan_of({"out": str(tmp_path), "select": select, "experiments": sweep, "seeds": [0]})
    runs = [step for step in plan.runs.steps.values() if step.stage == "train"]
    tuned = {"learning_rate": 0, "average_last": 0}
    assert len({step.spec.training.model_copy(update=tuned) for step in runs}) == 1
    assert (len(runs), len({step.inputs["noise"] for step in runs})) == (len(METHOD_SOURCES) * 2, 2)


@pytest.mark.parametrize("experiment", ["accuracy", "noise"])
def test_the_paper_preset_has_the_published_schedules(tmp_path, experiment):
    cells = cells_of(plan_of({"out": str(tmp_path), "preset": "paper", "experiments": [experiment]}))
    found = {
        (cell.method, cell.dataset): (cell.training.steps, cell.training.learning_rate) for cell in cells
    }
    assert {cell.training.width for cell in cells} == {1024}
    assert found["bbgm", "willow"] == (500, 4e-3)
    assert found["bbgm", "spair71k"] == (4000, 2e-3)
    assert found["common", "voc"] == (40_000, 3e-4)
    assert found["common", "willow"] == (1000, 2e-3)
    assert found["asar", "voc"] == (32_000, 2e-3)
    assert {rate for (method, _), (_, rate) in found.items() if method == "otgm"} == {3e-4}


def test_a_users_training_settings_win_over_the_presets_schedules(tmp_path):
    layer = {"out": str(tmp_path), "preset": "paper", "experiments": ["accuracy"], "training": {"steps": 7}}
    assert {cell.training.steps for cell in cells_of(plan_of(layer))} == {7}


def test_equal_runs_of_two_experiments_are_one(table, tmp_path):
    layer = small(tmp_path, table, ["otgm"], select={"experiments": ["noise", "beta", "ablation"]})
    layer["methods"] = {"otgm": {"options": {"beta": "3e-1"}}}
    cells = [cell for cell in cells_of(plan_of(layer)) if (cell.noise, cell.beta) == (0.3, 0.3)]
    cells = [cell for cell in cells if not cell.variant]
    assert (len(cells), len({cell.folders["train"] for cell in cells})) == (3, 1)


def test_planning_and_help_import_no_heavy_library():
    script = """
import sys, otgm.cli
assert not {"numpy", "pydantic"} & set(sys.modules)
import otgm.workflow.call, otgm.config.loading
otgm.workflow.call.Plan(otgm.config.loading.load_config([])).unfinished
assert not {"torch", "numpy"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
