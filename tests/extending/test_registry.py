"""Names are taken once, a user's files can run again, and their faults are shown by line."""

import runpy
import subprocess
import sys

import pytest

import jaxgan
from jaxgan import UserError, registry, user_code
from jaxgan.settings import loading
from jaxgan.training.workdir.manifest import Manifest
from tests import runs

REGISTER = "import jaxgan\njaxgan.register_loss({!r}, lambda r, f: {}, lambda r, f: -f)\n"


def written(path, text):
    path.write_text(text)
    return path


def test_one_file_may_run_as_a_script_a_config_and_code(tmp_path):
    config = "def get_config():\n return jaxgan.load_config('sagan.py', {'loss': 'thrice'})"
    path = written(tmp_path / "mine.py", REGISTER.format("thrice", 1) + config)
    runpy.run_path(str(path))
    assert jaxgan.load_config(path).loss == "thrice"
    jaxgan.import_code(written(path, "\n\n" + REGISTER.format("thrice", 2)))
    assert registry.LOSSES["thrice"].critic(0, 0) == 2


def test_a_cell_that_runs_again_replaces_its_part():
    notebook = {"__name__": "__main__"}
    for value in (1, 2):
        exec(REGISTER.format("cell", value), notebook)
        assert registry.LOSSES["cell"].critic(0, 0) == value


def test_a_name_cannot_be_taken_twice(tmp_path):
    jaxgan.import_code(written(tmp_path / "a.py", REGISTER.format("taken", 1)))
    with pytest.raises(UserError, match=r"already registered, at line 2 of .*a\.py"):
        jaxgan.import_code(written(tmp_path / "b.py", REGISTER.format("taken", 2)))
    with pytest.raises(UserError, match="already registered"):
        jaxgan.import_code(written(tmp_path / "c.py", 2 * REGISTER.format("doubled", 1)))
    with pytest.raises(UserError, match="'hinge' is built in"):
        jaxgan.register_loss("hinge", max, max)
    with pytest.raises(UserError, match="Give the decorator a name"):
        jaxgan.register_gan(max)


@pytest.mark.parametrize(
    ("config", "key"),
    [("sagan", "loss"), ("sagan", "model.blocks"), ("classifier", "model.backbone")],
)
def test_an_unknown_name_says_how_to_bring_its_code(config, key):
    with pytest.raises(UserError, match=rf"config.{key} names the \w+ 'absent'.*--code"):
        jaxgan.load_config(config, {key: "absent"})


def test_a_stored_run_of_an_unknown_task_says_so():
    with pytest.raises(UserError, match="This run uses the task 'absent'.*--code"):
        Manifest(loading.from_stored({"task": "absent"}), {}).task(runs.first_devices(1))


def test_code_can_import_the_files_beside_it_and_is_digested_by_content(tmp_path):
    written(tmp_path / "beside_it.py", "VALUE = 5")
    path = written(tmp_path / "main.py", "import beside_it")
    before, search_path = user_code.digest(), list(sys.path)
    jaxgan.import_code(path)
    first = user_code.digest()
    written(path, "import beside_it  # Edited.")
    assert len({before, first, user_code.digest()}) == 3
    assert sys.path == search_path


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def get_config():\n    return 1 / 0", r"(?s)line 2, in get_config.*1 / 0.*ZeroDivision"),
        ("x = 1\ndef get_config(:", r"(?s)line 2.*SyntaxError"),
    ],
)
def test_a_failing_config_file_shows_its_line(tmp_path, text, words):
    with pytest.raises(UserError, match=words) as caught:
        jaxgan.load_config(written(tmp_path / "broken.py", text))
    assert "user_code.py" not in str(caught.value)


def test_registering_and_loading_a_config_import_no_jax():
    code = "import sys, jaxgan; jaxgan.load_config('examples/own_loss.py')"
    code += "; print('jax' in sys.modules)"
    found = subprocess.run([sys.executable, "-c", code], cwd=runs.ROOT, capture_output=True)
    assert found.stdout == b"False\n", found.stderr


def test_every_public_name_and_built_in_part_exists():
    assert set(jaxgan.__all__) <= set(dir(jaxgan))
    assert all(getattr(jaxgan, name) for name in jaxgan.__all__)
    for parts in (registry.TASKS, registry.GANS, registry.BACKBONES):
        assert all(map(callable, parts.values()))
