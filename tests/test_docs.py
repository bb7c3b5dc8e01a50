"""The docs agree with the code."""

import re
import shlex

import pytest

from jaxgan.cli import commands
from jaxgan.settings import classifier, gan, language, loading, translation, upscaling
from tests.runs import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHARED = "Keys that all tasks share"


def documented_defaults(heading, place):
    """Where a row gives a default for each task, `place` chooses one."""
    text = (ROOT / "docs/config.md").read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", section, re.MULTILINE)
    return {key: (cell.split("` / `") * 3)[place].strip('"') for key, cell in rows}


@pytest.mark.parametrize(
    ("task", "places"),
    [
        (gan, {SHARED: 0, "Images": 0, "GANs": 0, "Scores of GANs": 0}),
        (language, {SHARED: 1, "Character LSTM": 0}),
        (classifier, {SHARED: 2, "Images": 1, "Classifier": 0}),
    ],
)
def test_every_key_is_listed_with_its_default(task, places):
    listed = {}
    for heading, place in places.items():
        listed |= documented_defaults(heading, place)
    assert listed == {key: str(value) for key, value in loading.flatten(task.defaults()).items()}


@pytest.mark.parametrize(
    ("heading", "tasks"),
    [("Translation", (translation, gan)), ("Upscaling", (upscaling, translation))],
)
def test_each_key_that_a_task_adds_or_changes_is_listed_with_its_default(heading, tasks):
    own, before = (loading.flatten(task.defaults()) for task in tasks)
    listed = documented_defaults(heading, 0)
    assert listed == {key: str(own[key]) for key in listed}
    assert {key for key in own if key not in before or own[key] != before[key]} <= listed.keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = r'(?:\]\(|<img src=")(?!http)([^)#"]*)#?([^)"]*)[)"]'
    for file, anchor in re.findall(links, page.read_text()):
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
