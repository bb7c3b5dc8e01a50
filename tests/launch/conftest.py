import shutil
import subprocess
import threading

import pytest

from tests.launch.laptop import JOB, RUN, STUBS, Laptop
from tests.launch.mock_cloud import Cloud


@pytest.fixture(scope="session")
def laptop_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("laptop")
    (home / ".ssh").mkdir()
    if shutil.which("ssh-keygen"):
        key = home / ".ssh/google_compute_engine"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    return home


@pytest.fixture
def cloud_class():
    return Cloud


@pytest.fixture
def cloud(cloud_class, tmp_path):
    with cloud_class(tmp_path) as cloud:
        threading.Thread(target=cloud.serve_forever, args=(0.01,), daemon=True).start()
        yield cloud
        cloud.shutdown()
        cloud.power_off()


@pytest.fixture
def bare_laptop(cloud, laptop_home):
    """For what happens before gcloud is first called."""
    laptop = Laptop(cloud, laptop_home)
    yield laptop
    laptop.shut_down()


@pytest.fixture
def scripted_laptop(bare_laptop):
    """Has a stand-in for gcloud, whose calls cost nothing, for long or many-branched stories."""
    bare_laptop.environment["PATH"] = f"{STUBS}/scripted:{bare_laptop.environment['PATH']}"
    return bare_laptop


@pytest.fixture
def act_out(scripted_laptop, cloud):
    """Runs a job through a story, which stubs/scripted/gcloud explains. No pause takes time."""
    scripted_laptop.environment["PATH"] = f"{STUBS}/clock:{scripted_laptop.environment['PATH']}"

    def act_out(story, *options, status, job=JOB):
        (cloud.folder / "story").write_text("".join(f"{line}\n" for line in story))
        output = scripted_laptop.run(*RUN, "--skip_checks", *options, "--", *job, status=status)
        return scripted_laptop.deeds(), output

    return act_out


@pytest.fixture
def laptop(bare_laptop):
    """Has the real gcloud, at about a second a call."""
    for program in ("gcloud", "ssh-keygen", "flock"):
        if not shutil.which(program):
            pytest.skip(f"needs {program}, which is not on the PATH")
    return bare_laptop
