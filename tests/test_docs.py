"""A variable, flag or command without documentation fails the build, and so does a dead link."""

import importlib
import re

import click
import pytest

from dbtol.cli import OWN_COMMANDS
from dbtol.dbt.command_line import OUR_FLAGS
from dbtol.events.facets import SCHEMAS
from dbtol.settings import Settings
from dbtol.settings.variables import Variable
from dbtol.warehouses import WAREHOUSES
from tests.support.workspace import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def variables():
    return {each.name for each in vars(Settings).values() if isinstance(each, Variable)}


def commands(name, command):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for inner in command.list_commands(context):
            yield from commands(f"{name} {inner}", command.get_command(context, inner))
    else:
        yield name, command


def test_the_settings_page_has_every_variable_and_no_page_has_another():
    assert variables() | OUR_FLAGS <= set(re.findall(r"[\w-]+", page("settings.md")))
    mentioned = {name for each in PAGES for name in re.findall(r"OPENLINEAGE_DBT_\w*[A-Z]\b", each.read_text("utf-8"))}
    assert mentioned <= variables()


@pytest.mark.parametrize("name", OWN_COMMANDS)
def test_the_settings_page_has_every_command_with_its_flags(name):
    groups = re.findall(r"(?m)^\| (\w+ flags) (.*)", page("settings.md"))
    for path, command in commands(name, importlib.import_module(OWN_COMMANDS[name]).command):
        (row,) = re.findall(rf"(?m)^\| \[?`{path}[ `].*", page("settings.md"))
        row += "".join(flags for group, flags in groups if group in row)
        flags = {flag for each in command.params if isinstance(each, click.Option) for flag in each.opts}
        assert {flag for flag in flags if flag.startswith("--")} <= set(re.findall(r"--[\w-]+", row)), path


@pytest.mark.parametrize("name", OWN_COMMANDS)
def test_every_command_and_option_has_a_help_text(name):
    for path, command in commands(name, importlib.import_module(OWN_COMMANDS[name]).command):
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert command.help, path
        assert [each.name for each in options if not each.help] == [], path


def test_the_events_page_has_every_facet_and_adapter():
    words = set(re.findall(r"\w+", page("events.md")))
    assert {*SCHEMAS, *WAREHOUSES} - {"datasetTags", "runTags"} <= words


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", path.read_text("utf-8"))
    ):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", linked.read_text("utf-8"))
            assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_the_readme_lists_every_page():
    assert all(f"(docs/{path.name})" in PAGES[0].read_text("utf-8") for path in PAGES[2:])
