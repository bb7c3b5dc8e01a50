"""The pinned versions and the bounds in pyproject.toml agree."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.runs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BOUNDED = "flax jax ml-dtypes numpy optax orbax-checkpoint tensorflow-cpu tensorflow-datasets"


def applying(lines, python):
    """The requirements that hold on x86-64 Linux with this Python, by name."""
    machine = {"sys_platform": "linux", "platform_machine": "x86_64"}
    machine |= {"python_version": python, "python_full_version": f"{python}.0"}
    found = (Requirement(line) for line in lines if not line.startswith("#"))
    return {each.name: each for each in found if not each.marker or each.marker.evaluate(machine)}


def pins(python):
    pinned = applying((ROOT / "constraints.txt").read_text().splitlines(), python)
    return {name: Version(str(each.specifier).removeprefix("==")) for name, each in pinned.items()}


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_each_requirement_is_pinned_within_its_bounds(python):
    wanted = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["dev"]]
    pinned = pins(python)
    for name, requirement in applying(wanted, python).items():
        assert pinned[name] in requirement.specifier, name


def test_a_pod_has_a_pinned_driver():
    assert "libtpu" in pins("3.12")


@pytest.mark.parametrize("name", BOUNDED.split())
def test_no_untested_minor_release_of_a_fragile_library_is_allowed(name):
    newest = pins("3.14")[name]
    following = f"{newest.major}.{newest.minor + 1}"
    assert following not in applying(PROJECT["dependencies"], "3.14")[name].specifier
