"""tools/check-layers passes what follows the layers, and names each include that does not."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HEADERS = [
    "codegen/cpu/code.h",
    "examples/network.h",
    "include/xrt.h",
    "lib/base/vec.h",
    "lib/ir/ir.h",
    "runtime/cuda/gpu.h",
]


@pytest.mark.parametrize(
    ("source", "included", "complaint"),
    [
        ("lib/ir/x.c", '"ir.h"', None),
        ("lib/ir/x.c", '"base/vec.h"', None),
        ("runtime/x.c", '"runtime/cuda/gpu.h"', None),
        ("bench/x.c", '"../examples/network.h"', None),
        ("cli/x.c", "<xrt.h>", None),
        ("codegen/gpu/x.c", "<llvm-c/Core.h>", None),
        ("lib/base/x.c", '"ir/ir.h"', "lib/base/x.c:2: lib/base/ may not include lib/ir/ir.h"),
        ("runtime/cuda/x.h", "<ir/ir.h>", "runtime/ may not include lib/ir/ir.h"),
        ("codegen/gpu/x.c", '"codegen/cpu/code.h"', "may not include codegen/cpu/code.h"),
        ("lib/pjrt/x.c", '"../base/vec.h"', "lib/pjrt/ may not include lib/base/vec.h"),
        ("runtime/x.c", "<llvm-c/Core.h>", "runtime/ may not include LLVM"),
        ("lib/new/x.c", "<stdio.h>", "its folder has no row"),
    ],
)
def test_an_include(tmp_path, source, included, complaint):
    for name in [*HEADERS, source, "docs/architecture.md"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    shutil.copy(ROOT / "docs/architecture.md", tmp_path / "docs")
    (tmp_path / source).write_text(f"#include <stddef.h>\n#include {included}\n")
    done = subprocess.run([ROOT / "tools/check-layers", tmp_path], capture_output=True, text=True)
    assert done.returncode == (1 if complaint else 0), done.stdout + done.stderr
    assert (complaint or "follow the layers") in done.stdout
