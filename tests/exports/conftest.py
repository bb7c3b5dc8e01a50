import functools

import pytest

import jaxgan
from tests import runs
from tests.exports.seeded import write_seeded_run

NAMES = ["</script><img src=x onerror=alert(1)>", "<!-- $facts & \"é\" 'b'", "連衣裙"]
PORTRAIT = {"data.image_height": 64, "data.image_width": 48}
SIMPLE = {"model.attention": False, "model.spectral_norm": "none"}
BIGGAN = {"model.shared_embedding": 4, "model.hierarchical_noise": True, "model.z_dim": 20}
STYLEGAN2 = {"model.blocks": "stylegan2", "model.options": {"w_dim": 8}}
R3GAN = {"model.blocks": "r3gan", "model.options": {"blocks": 1, "group_width": 4}}
# By name: settings, and the facts of the data. "auto" is the CPU's folding, which exports leave.
GENERATORS = {
    "residual": ({"model.attention": True, "folding": "auto"}, {"class_names": NAMES}),
    "biggan": (BIGGAN | SIMPLE | PORTRAIT, {"class_names": NAMES, "channels": 4}),
    # This z takes more random numbers than the twister's state holds.
    "plain": (
        {"model.blocks": "plain", "model.z_dim": 401} | SIMPLE,
        {"class_names": [], "channels": 1},
    ),
    "skip": ({"model.blocks": "skip"} | SIMPLE | PORTRAIT, {"class_names": NAMES}),
    "modulated": ({"model.blocks": "modulated"} | SIMPLE | PORTRAIT, {"class_names": NAMES}),
    "stylegan2": (STYLEGAN2 | {"model.width": 1}, {"class_names": NAMES}),
    "r3gan": (R3GAN | {"model.width": 1}, {"class_names": NAMES}),
}


@pytest.fixture(scope="session")
def litert_export(tmp_path_factory):
    """From a name in GENERATORS to its export's folder and its model, each made once."""

    @functools.cache
    def export(name):
        folder = tmp_path_factory.mktemp(name)
        settings, facts = GENERATORS[name]
        run = write_seeded_run(folder / name, runs.tiny_gan(settings), **facts)
        assert runs.run_command("export", run, "--format", "litert", "--out", folder / "web") == 0
        return folder / "web", jaxgan.load(run, devices=runs.first_devices(1))

    return export
