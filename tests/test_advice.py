"""A command that a message suggests can be pasted into a shell."""

import ast
import re
import subprocess

import pytest

import jaxgan
from jaxgan.data.sources import open_source
from tests.data.samples import write_folder
from tests.runs import ROOT

# The text before a value that is a flag's argument, or a word of a command.
BEFORE_AN_ARGUMENT = re.compile(r"(--[\w.]*\w[= ]|(`|  )(jaxgan|gcloud|python) [^`\n]*)$")
# Numbers, jaxgan's own words, and what a regex has limited to letters, digits and ".+-@".
HARMLESS = {
    "cli/subcommands/import_stylegan.py": {"out"},
    "cli/subcommands/import_tfgan.py": {"out", "flags", "value"},
    "cli/subcommands/import_torch.py": {"flags", "recipe", "value"},
    "cli/subcommands/pack.py": {"v"},  # They are then joined by shlex.
    "cli/subcommands/train.py": {"file", "value"},  # So are these.
    "cli/subcommands/plan.py": {"flags", "value"},
    "cli/subcommands/selftest.py": {"quickest"},
    "data/conventions/label_files.py": {"NO_FILE"},
    "data/images/bare_pixels.py": {"'x'.join(map(str, shape))"},
    "data/images/notices.py": {"height", "width"},
    "data/text/encodings.py": {"_name(each)"},
    "data/text/columns.py": {"NO_COLUMN"},
    "cli/samples/sample_files.py": {"options.view"},
    "io/storage_errors.py": {"bucket", "kind", "role", "account or 'ACCOUNT'"},
    "planning/planner.py": {
        "factor * config.accumulate",
        "config.batch_size // factor",
        "larger.name",
    },
    "settings/classifier.py": {"is_port"},
    "settings/gan_sizes.py": {"nearest[0]", "nearest[1]"},
    "sampling/morphing.py": {"seconds", "fps", "_MAX_GIF_FPS"},
    "sampling/projection.py": {"PIXELS"},
    "tasks/gan/task.py": {"smaller", "-(-config.batch_size // unit) * unit"},
    "tasks/real_images.py": {"data[key]"},
    "training/workdir/resuming.py": {"quoted", "recipe"},
}


def unquoted_arguments(path):
    for node in ast.walk(ast.parse(path.read_text())):
        text = ""
        for part in node.values if isinstance(node, ast.JoinedStr) else ():
            if isinstance(part, ast.Constant):
                text += part.value
                continue
            value = ast.unparse(part.value)
            if BEFORE_AN_ARGUMENT.search(text) and not value.startswith("shlex."):
                yield value
            text += "X"


def test_every_value_in_a_suggested_command_is_quoted_or_harmless():
    package = ROOT / "jaxgan"
    found = {
        str(path.relative_to(package)): {*unquoted_arguments(path)}
        for path in package.rglob("*.py")
    }
    assert {name: values for name, values in found.items() if values} == HARMLESS


def test_a_download_s_file_name_stays_text(tmp_path):
    photos, name = write_folder(tmp_path / "photos", 20), "extra $(echo RAN).csv"
    first, second, *_ = (path.name for path in photos.rglob("*.*"))
    (photos / name).write_text(f"id,label\n{first},x\n{second},y\n")
    with pytest.raises(jaxgan.UserError) as refusal:
        open_source(str(photos))
    flag = re.search(r" set (.*?)\. To use no", str(refusal.value))[1]
    pasted = subprocess.run(["bash", "-c", f"printf %s {flag}"], capture_output=True, text=True)
    assert pasted.stdout == f"--config.data.labels_file={name}"
