"""The docs agree with the code."""

import re
import shlex

import pytest

from jaxgan.cli import commands
from jaxgan.settings import classifier, gan, language, loading
from tests.runs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def documented_defaults(heading):
    text = (ROOT / "docs/config.md").read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([\w.]+)` \| `?(.*?)`? \|", section, re.MULTILINE))


@pytest.mark.parametrize(
    ("task", "headings"),
    [
        (gan, ["Images", "GANs", "Scores of GANs"]),
        (language, ["Character LSTM"]),
        (classifier, ["Images", "Classifier"]),
    ],
)
def test_every_key_is_listed_with_its_default(task, headings):
    listed = documented_defaults("Keys that all tasks share")
    for heading in headings:
        listed |= documented_defaults(heading)
    defaults = loading.flatten(task.defaults())
    assert listed.keys() == defaults.keys()
    fixed = {key: text.strip('"') for key, text in listed.items() if text != "by task"}
    assert fixed == {key: str(defaults[key]) for key in fixed}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_each_command_parses_and_its_config_loads():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
    text = text.replace("python -m jaxgan.main", "jaxgan train").replace("$fold", "0")
    lines = re.findall(r"(?:^ *|`|&& )jaxgan ([a-z-]+ [^`\n]*--[^`\n]*)", text, re.MULTILINE)
    lines = [line for line in lines if not re.search(r"\[|\.\.\.|VARIANT|CONFIG|SLICE", line)]
    assert len(lines) > 25
    for line in lines:
        args = commands._parse(shlex.split(line, comments=True))
        if getattr(args, "config", None):
            loading.load_config(args.config, args.overrides)
