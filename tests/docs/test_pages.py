"""The manual is held to the code."""

import re
import shlex
from importlib import import_module

import click
import pytest

from coincide.cli import main
from coincide.config import load_config
from coincide.config.learning import TowerSettings
from coincide.fusion.towers import backbones
from coincide.fusion.towers.towers import Tower
from coincide.fusion.values import InputSpec
from tests.docs.examples import PAGES, blocks
from tests.docs.references import DOCS, pages, status_keys

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(DOCS.parent)))


def test_the_references_are_up_to_date():
    for path, text in pages().items():
        assert path.read_text() == text, "run: make docs"


def test_every_status_key_has_a_meaning_or_a_section():
    maps = status_keys()
    sections = {(*path[:-1], re.match(r"\w+", path[-1])[0]) for path in maps if path}
    assert {(*path, key) for path, keys in maps.items() for key, meaning in keys.items() if not meaning} <= sections


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), anchor


def test_every_page_can_be_reached_from_the_readme():
    listed = "".join(index.read_text() for index in (PAGES[0], DOCS / "results/README.md"))
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in listed] == []


@each_page
def test_config_examples_load(page, tmp_path):
    for example in blocks(page, "toml"):
        (tmp_path / "rig.toml").write_text(example)
        assert load_config(tmp_path / "rig.toml") != load_config()


@each_page
def test_command_examples_use_real_commands_and_flags(page):
    script = "".join(blocks(page, "sh") + blocks(page, "console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ )?coincide ([^|&>\n]*)", script, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        command = main.get_command(click.Context(main), name)
        assert command, line
        family = [command, *getattr(command, "commands", {}).values()]
        flags = {flag for each in family for option in each.params for flag in option.opts + option.secondary_opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags | {"--help"}, line


@pytest.mark.slow
def test_the_benchmarks_that_the_manual_names_can_be_imported():
    names = {name for page in PAGES for name in re.findall(r"python -m (benchmarks[\w.]+)", page.read_text())}
    assert len(names) > 10
    for name in sorted(names):
        import_module(name)


def test_the_example_of_a_users_own_tower_works(monkeypatch):
    names = {}
    exec(blocks(DOCS / "learning.md", "python")[0], names)
    monkeypatch.setattr(backbones, "import_backbone", lambda _: names["Recurrent"])
    assert Tower.seeded(InputSpec((3,), 20, 10.0), TowerSettings(tower="mine:Recurrent"), 4).head.in_features == 32


def test_the_architecture_page_names_every_folder():
    package, text = DOCS.parent / "coincide", (DOCS / "architecture.md").read_text()
    folders = {path.parent.relative_to(package) for path in package.glob("*/**/__init__.py")}
    assert {str(folder) for folder in folders if len(folder.parts) <= 2} == set(
        re.findall(r"`([\w/]+)/`", text.partition("## Folders")[2].partition("Beside the")[0])
    )
