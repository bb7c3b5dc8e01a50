"""A self-test with less to compile. The notebook's test runs the whole one."""

from jaxgan.selftest import checks, run, trials


def shrink(forms, recipes):
    trials.Size.small = lambda devices: trials.Size(8, 16, 10, devices.round_up(16), quick=True)
    trials.compiler_options = lambda optimise: checks.compiler_options()
    run.FORMS, run.RECIPES = forms, recipes
