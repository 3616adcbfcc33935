"""The committed notebooks: their form, plain papermill, and that nbval would catch a false fact."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest

from bcomplex32.evidence.multiply import suite
from bcomplex32.evidence.setup.environment import tensorflow_version
from bcomplex32.report import cells
from bcomplex32.report.site.kernel import find_notebooks

NOTEBOOKS = find_notebooks()
NEED_RECIPES = ("10", "11", "12", "13")
WITH_RECIPES = [x for x in NOTEBOOKS if x.name[:2] in NEED_RECIPES or b'"recipe"' in x.read_bytes()]
IGNORED = "nbval-ignore-output"
TAGS = {"parameters", IGNORED, "fold", "recipe"}
FIGURE = r"(?<= )\d"
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def tags(cell):
    return cell.metadata.get("tags", [])


def compared_cells(notebook):
    return [c for c in cells.code_cells(notebook) if c.outputs and IGNORED not in tags(c)]


def run_module(*arguments, cwd, **variables):
    # With this variable set, ipykernel would keep the C++ log out by itself.
    inherited = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True
    )


@each_notebook
def test_form(path):
    notebook = read(path)
    code = cells.code_cells(notebook)
    assert cells.title_of(notebook).startswith(f"{path.name[:2]} · ")
    assert "?" in notebook.cells[0].source
    parameters = list(papermill.inspect_notebook(path))
    assert parameters[:5] == ["device", "tf_version", "shape", "seed", "data"]
    assert "notebook.start(" in code[1].source
    assert code[-1].source == "run.conclude()"
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert {tag for cell in code for tag in tags(cell)} <= TAGS
    assert not any(re.search("NBVAL|PYTEST_VALIDATE", cell.source) for cell in code)
    assert "run.answer(" in compared_cells(notebook)[0].source


@each_notebook
def test_outputs_are_clean(path):
    notebook = read(path)
    outputs = cells.outputs_of(notebook)
    assert "TensorFlow 2.22" in outputs[0].text
    assert "on CPU:0" in outputs[0].text
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert path.stat().st_size < 2**20

    for output in outputs:
        output.get("data", {}).pop("image/png", None)
    assert not re.search(r"site-packages|(?<![\w.])/(home|root|tmp|work|Users)/", str(notebook))
    for link in re.findall(r"\]\((\w+\.ipynb)\)", str(notebook)):
        assert (path.parent / link).is_file()


@each_notebook
def test_a_section_proves_only_checks_that_its_notebook_answers(path):
    notebook = read(path)
    proved = set()
    for cell in notebook.cells:
        for tag in tags(cell) if cell.cell_type == "markdown" else []:
            assert tag.startswith(cells.PROVES) and cell.source.startswith("## ")
            proved.add(tag.removeprefix(cells.PROVES))
    # A notebook that begins with `show.lead` does not list its checks at the end.
    for conclusion in cells.code_cells(notebook)[-1].outputs:
        assert proved <= set(re.findall(r"(\w+): ", conclusion.text))


@pytest.mark.any_version
@pytest.mark.parametrize("path", WITH_RECIPES, ids=lambda path: path.stem)
@pytest.mark.full
def test_a_notebook_opens_with_a_recipe_that_runs_alone(path, tmp_path, monkeypatch):
    notebook = read(path)
    recipes = [cell for cell in cells.code_cells(notebook) if "recipe" in tags(cell)]
    assert recipes and "pip install" in recipes[0].source
    before = notebook.cells[: notebook.cells.index(recipes[0])]
    assert sum(cell.source.startswith("## ") for cell in before) == 1  # it is in the first section
    for number, cell in enumerate(recipes):
        # The page would fold these away, and a user has no use for the report's own modules.
        assert "fold" not in tags(cell) and "plots.finish(" not in cell.source
        assert not re.search(r"bcomplex32\.(evidence|report)", cell.source)
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        script = tmp_path / f"recipe_{number}.py"  # AutoGraph reads a function's source
        script.write_text(cell.source, encoding="utf-8")
        runpy.run_path(str(script), run_name="__main__")


def test_every_check_of_the_suite_is_answered_in_a_notebook():
    conclusions = " ".join(cells.outputs_of(read(path))[-1].get("text", "") for path in NOTEBOOKS)
    for check in suite.CHECKS:
        assert re.search(rf"\b{check.__name__.removeprefix('check_')}: ", conclusions)


@pytest.mark.full
@pytest.mark.any_version
def test_nbval_fails_on_one_corrupted_fact_in_each_notebook(tmp_path):
    expected = set()
    for path in NOTEBOOKS:
        notebook = read(path)
        # The first figure that a compared cell displays, which is usually in the answer.
        answer, shown = next(
            (cell, output.data)
            for cell in compared_cells(notebook)
            for output in cell.outputs
            if "data" in output and re.search(FIGURE, output.data["text/plain"])
        )
        shown["text/plain"] = re.sub(FIGURE, r"1\g<0>", shown["text/plain"], count=1)
        del notebook.cells[notebook.cells.index(answer) + 1 :]  # nbval's full run has the rest
        nbformat.write(notebook, tmp_path / path.name)
        expected.add(f"{path.name}::Cell {len(cells.code_cells(notebook)) - 1}")

    flags = ["--nbval", "--nbval-current-env", "-rf", "--color=no"]
    result = run_module("pytest", *flags, cwd=tmp_path, CUDA_VISIBLE_DEVICES="-1")
    assert result.returncode == 1
    assert set(re.findall(r"^FAILED (\S+ \d+)", result.stdout, re.MULTILINE)) == expected
    failures = result.stdout.partition("short test summary info")[0]  # with CI set, it repeats them
    assert failures.count("mismatch 'text/plain'") == len(NOTEBOOKS)


def plain_papermill(folder, *parameters):
    flags = [word for pair in parameters for word in ("-p", *pair.split())]
    # As in an activated environment, whose `python` the stock kernelspec names.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = run_module("papermill", NOTEBOOKS[1], "out.ipynb", *flags, cwd=folder, PATH=path)
    return result.returncode, read(folder / "out.ipynb")


@pytest.mark.full
def test_plain_papermill_gives_clean_outputs(tmp_path):
    parameters = ["device cpu", f"tf_version {tensorflow_version()}", "shape 4,5", "seed 1"]
    status, notebook = plain_papermill(tmp_path, *parameters)
    outputs = cells.outputs_of(notebook)
    assert (status, cells.failure_of(notebook)) == (0, None)
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert "(asked for: cpu)\nSignal and filter of shape (4, 5), from seed 1" in outputs[0].text


@pytest.mark.any_version
@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("devcie gpu", "unknown parameter 'devcie': did you mean 'device'?"),
        ("tf_version 2.19", f"tf_version=2.19, but this is TensorFlow {tensorflow_version()}"),
    ],
)
@pytest.mark.full
def test_plain_papermill_refuses(tmp_path, parameter, cause):
    status, notebook = plain_papermill(tmp_path, parameter)
    assert status != 0
    assert cause in cells.failure_of(notebook)
    assert cells.checks_of(notebook) == []
