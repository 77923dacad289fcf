"""The examples, in short form and in processes of their own, as a user runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
TWO_DEVICES = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu", "MPLBACKEND": "agg"}


def python(*arguments, **environment):
    command, environment = (
        [sys.executable, *map(str, arguments)],
        os.environ | TWO_DEVICES | environment,
    )
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def figures(output, start):
    return [float(n) for n in re.findall(r"\d+\.\d+", re.search(f"^{start}.*", output, re.M)[0])]


def test_training_on_the_town():
    result = python(EXAMPLES / "train.py", "--steps", 300, "--batch-size", 2, JAX_LOG_COMPILES="1")
    first, last = figures(result.stdout, "Loss")
    assert last < 0.95 * first
    assert figures(result.stdout, "Model") < figures(result.stdout, "Constant velocity")
    assert len(re.findall(r"Compiling jit\(train_step\)", result.stderr)) == 1


def test_training_on_pedestrians(data):
    folder = data / "trajectron/inputs/eth_ucy"
    inputs = folder / "students001.txt", "--test", folder / "biwi_eth.txt"
    output = python(EXAMPLES / "train.py", *inputs, "--steps", 100, "--batch-size", 2).stdout
    assert "364 test samples" in output
    assert figures(output, "Constant velocity") == [1.075, 2.282]
    assert output.count("Compiling") == 1


def test_the_tour(tmp_path):
    program = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in json.load(open(sys.argv[1]))["cells"]:
    if cell["cell_type"] == "code":
        shell.run_cell("".join(cell["source"])).raise_error()
shell.display_formatter.formatters["image/png"].enabled = True
print(list(shell.display_formatter.format(shell.user_ns["scene"])[0]))
"""
    output = python("-c", program, EXAMPLES / "tour.ipynb", IPYTHONDIR=str(tmp_path)).stdout
    assert re.search(r"[1-9]\d* of \d+ arrive", output)
    assert output.endswith("['text/plain', 'image/png']\n")
