"""Reads the pages of the manual. docs/testing.md says how their examples are marked."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]

FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.M)


@dataclass
class Block:
    page: str
    line: int
    language: str
    file: str  # that it is written to, or "" if it is run
    text: str
    output: str


def read_blocks(page: str, text: str) -> list[Block]:
    blocks: list[Block] = []
    for fence in FENCE.finditer(text):
        language, _, file = fence[2].partition(" ")
        body = re.sub(f"^{fence[1]}", "", fence[3], flags=re.M)
        if language == "output":
            blocks[-1].output = body
        else:
            line = text.count("\n", 0, fence.start()) + 1
            stated = "" if file else "".join(re.findall(r"(?:#|//) prints: (.*\n)", body))
            blocks.append(Block(page, line, language, file, body, stated))
    assert not re.search(r"^\s*(```|~~~)", prose(text), re.M), f"{page} has a stray fence"
    return blocks


def blocks_of(page: str) -> list[Block]:
    return read_blocks(page, (ROOT / page).read_text())


def prose(text: str) -> str:
    return FENCE.sub("", text)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
