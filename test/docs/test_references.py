"""What the manual names is there: pages, headings, files and the targets of make."""

import re
import subprocess

import pytest
from manual import PAGES, ROOT, anchors, prose

FOLDERS = "bench|cli|codegen|docs|examples|include|lib|mk|mpi|python|runtime|test|tools"


def links(page: str) -> list[str]:
    text = re.sub(r"`.*?`", "", prose((ROOT / page).read_text()))
    return [link for link in re.findall(r"\]\((.+?)\)", text) if "://" not in link]


@pytest.mark.parametrize("page", [*PAGES, "bench/race/README.md"])
def test_links_lead_somewhere(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_has_every_page():
    listed = {f"docs/{link}" for link in links("docs/README.md")}
    assert set(PAGES) - listed == {"README.md", "docs/README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_files_that_are_named_exist(page):
    paths = re.findall(rf"[` ]((?:{FOLDERS})/[\w./*-]*[\w/*])", (ROOT / page).read_text())
    assert [path for path in paths if "NAME" not in path and not any(ROOT.glob(path))] == []


def test_pages_that_the_code_names_exist():
    grep = ["grep", "-rIoh", "--exclude-dir=*.egg-info", r"docs/[a-z-]*\.md"]
    named = subprocess.check_output([*grep, *FOLDERS.split("|")], cwd=ROOT, text=True).split()
    assert set(named) <= set(PAGES)


def test_targets_that_are_named_exist():
    listing = subprocess.check_output(["make", "help"], cwd=ROOT, text=True)
    text = "".join((ROOT / page).read_text() for page in PAGES)
    named = re.findall(r"(?:^|`|&& )make ([a-z][\w-]*)(?=[ `\n])", text, re.M)
    assert set(named) <= set(re.findall(r"^make (\S+)", listing, re.M))
