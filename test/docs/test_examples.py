"""Every example in the manual runs, and prints what its page says. See docs/testing.md."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual import PAGES, ROOT, Block, blocks_of, read_blocks
from unrun import UNRUN

BUILD = ROOT / os.environ.get("XRT_BUILD", "build")
COMPILE = "cc -Wall -Wextra -Werror example.c -Iinclude -Lbuild -lxrt -lm -Wl,-rpath,build"
SETTINGS = {"docs/gpu.md": {"XRT_CUDA_DRIVER": str(BUILD / "libcuda_sim.so")}}


def shell(script: str) -> str:
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def run_c(source: str) -> str:
    Path("example.c").write_text(source)
    return shell(f"{COMPILE} -o example && ./example")


def run_python(source: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(source, "example.py", "exec"), {"__name__": "__main__"})
    return output.getvalue()


def try_patch(patch: str) -> str:
    """To build the result would take minutes, so this only shows that the patch applies."""
    Path("example.diff").write_text(patch)
    return shell(f"git -C '{ROOT}' apply --check <example.diff")


RUNNERS = {"c": run_c, "diff": try_patch, "python": run_python, "sh": shell}


def is_excused(block: Block, page: str, start: str) -> bool:
    return block.page == page and block.text.startswith(start)


def check(block: Block, later: list[Block]) -> None:
    if block.file:
        assert any(block.file in other.text for other in later), f"nothing uses {block.file}"
        Path(block.file).write_text(block.text)
        return
    assert block.language in RUNNERS, "it is not run, and unrun.py gives no reason"
    output = RUNNERS[block.language](block.text)
    pattern = ".*".join(map(re.escape, block.output.split("...")))
    assert re.fullmatch(pattern, output, re.S), f"it printed:\n{output}"


def check_all(blocks: list[Block]) -> None:
    blocks = [block for block in blocks if not any(is_excused(block, *key) for key in UNRUN)]
    for i, block in enumerate(blocks):
        try:
            check(block, blocks[i + 1 :])
        except Exception as error:
            error.add_note(f"In the block at {block.page}:{block.line}")
            raise


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder that looks like the repository's root to an example, and takes what that writes."""
    for name in ("examples", "include"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, checkout, monkeypatch):
    for name, value in SETTINGS.get(page, {}).items():
        monkeypatch.setenv(name, value)
    check_all(blocks_of(page))


@pytest.mark.parametrize(("page", "start"), UNRUN)
def test_each_excuse_is_for_one_block(page, start):
    assert sum(is_excused(block, page, start) for block in blocks_of(page)) == 1


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\necho 1\n```\n```output\n2\n```", "it printed"),
        ("```python\nprint(1)  # prints: 2\n```", "it printed"),
        ("```python\nprint(1)\n```", "it printed"),
        ("```sh\nfalse\ntrue\n```", "assert 1 == 0"),
        ("```c\nint main(void) { return 3; }\n```", "assert 3 == 0"),
        ("```text\nwords\n```", "no reason"),
        ("- item\n  ```\n  words\n  ```", "no reason"),
        ("```python idle.py\npass\n```", "nothing uses"),
        ("```sh\nfalse\n", "stray fence"),
    ],
)
def test_a_faulty_example_fails(text, complaint, checkout):
    with pytest.raises(AssertionError, match=complaint):
        check_all(read_blocks("page.md", text))
