"""The benchmark for a rented machine must work the first time. No time is asserted here."""

import json
import os
import subprocess
import sys

from benchmarks.steps_jaxgan import FOR_FILES
from tests import runs
from tests.selftest.without_extras import MISSING


def test_it_makes_its_table_without_the_libraries_for_data_and_logs(tmp_path):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({[*MISSING, *FOR_FILES]}))"
    (tmp_path / "sitecustomize.py").write_text(blocked)
    flags = [
        "--small",
        "--models",
        "lstm",
        "sagan",
        "--forms",
        "literal",
        "--json",
        tmp_path / "rows.json",
    ]
    table = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.accelerator", *flags],
        cwd=runs.ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        text=True,
    )
    row = json.loads((tmp_path / "rows.json").read_text())[0]
    assert min(row["rate"], row["share_of_peak"], row["bytes"]) > 0
    assert "| sagan | literal |" in table
    assert f"| lstm | hoisted | {row['rate']:,.1f} |" in table
