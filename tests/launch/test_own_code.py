"""The user's own Python files reach the workers, wherever they lie."""

import os
import shutil
import sysconfig

from tests.fake_gcs import FakeGcs
from tests.launch.laptop import JOB, LAUNCH, STUBS


def test_code_and_a_config_from_outside_the_checkout_are_shipped(laptop, cloud, tmp_path):
    names = ("my nets/net.py", "my nets/it's: mine.py", "other/net.py")
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"# {name}")
    cloud.add_node(labels={"jaxgan": "an-earlier-launch"})
    job = ["--code", names[0], f"--config={tmp_path / names[1]}:quick", f"--code={names[2]}"]
    laptop.run("start", "--", *job, "--code=tests/offline.py", JOB[1])
    laptop.await_starts(2)

    shipped = ("own/0/net.py", "own/0/it's: mine.py", "own/1/net.py")
    job = ["--code", shipped[0], f"--config={shipped[1]}:quick", f"--code={shipped[2]}"]
    for worker in (0, 1):
        assert laptop.trainer_arguments(worker)[3:] == [*job, "--code=tests/offline.py", JOB[1]]
        code = cloud.home(worker) / ".jaxgan/code"
        assert [(code / path).read_text() for path in shipped] == [f"# {name}" for name in names]
        inside = "tests/offline.py"
        assert (code / inside).read_text() == (LAUNCH.parent / inside).read_text()


def test_the_checks_are_given_the_shipped_code(bare_laptop, tmp_path):
    (tmp_path / "net.py").touch()
    output = bare_laptop.run("check", "--tpu=v5e-16", "--dry_run", "--", *JOB, "--code", "net.py")
    checks = [line for line in output.splitlines() if line.startswith("jaxgan ")]
    assert checks
    assert all("--code=own/0/net.py" in line.split() for line in checks)


def test_the_real_trainer_finds_what_a_shipped_config_registers(bare_laptop, tmp_path):
    (tmp_path / "ideas").mkdir()
    shutil.copy(LAUNCH.parent / "examples/own_network.py", tmp_path / "ideas/layers.py")
    (tmp_path / "ideas/config.py").write_text("from layers import get_config\n")
    job = ("check", "--", "--config=ideas/config.py", "--workdir=gs://bucket/run")
    with FakeGcs(tmp_path) as gcs:
        gcs.put("gs://bucket/note", b"")
        path = f"{STUBS}/scripted:{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        bare_laptop.environment |= gcs.environment() | {"PATH": path}
        assert "No module named 'layers'" in bare_laptop.run(*job, status=2)
        assert "Found no mistake" in bare_laptop.run(*job, "--code=ideas/layers.py")
