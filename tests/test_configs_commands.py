import json

import pytest
from support import cli, program


@pytest.mark.slow
def test_each_command_takes_a_configuration(tmp_path):
    target, output = program(tmp_path, "def step(x): return x + 1"), tmp_path / "out.json"
    common = ["--json", output, "--results", tmp_path / "results"]
    configs = ["--config", "threads=1", "--config", "default"]
    text = cli("run", target, "--tf", "2.22", "--rounds", 2, *configs, *common)
    assert "Configurations of program.py:step" in text
    cases = json.loads(output.read_text())["cases"]
    assert [case["config"] for case in cases] == ["default", "threads=1"]
    assert cases[1]["modes"]["graph"]["config_speedup"]["value"] > 0
    text = cli(
        "compare", "2.22", "2.22", target, "--counts", "--new-config", "grappler=on", *common
    )
    assert "shows nothing of what they do" in text
    assert json.loads(output.read_text())["new"]["config"] == "grappler=on"
    text = cli("check", target, "--tf", "2.22", "--untimed", "--config", "grappler=off")
    assert "with grappler=off" in text
