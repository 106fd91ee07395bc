"""The code in the README and the docs runs, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import sojourn as sj
from sojourn.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("page", [page for page in PAGES if code(page, "python")], ids=lambda page: page.name)
def test_python_blocks_run_in_order(page):
    names = {"__name__": "__main__"}
    for block in code(page, "python"):
        exec(compile(block, page.name, "exec"), names)


def test_the_commands_and_the_description_in_the_command_page_work():
    page = ROOT / "docs" / "command.md"
    for line in code(page, "sh")[0].replace("\\\n", "").splitlines():
        assert run(shlex.split(line)[1:]) == 0, line
    Path("model.toml").write_text(code(page, "toml")[0])
    assert sj.load("model.toml").states == ["low", "high"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in sj.__all__ if not re.search(rf"\b{name}\b", page)] == []
