"""Builds libxrt.so with make, and puts it in the package beside the extension.

XRT_BUILD names make's build folder, so that a library which is already built there is reused.
"""

import os
import re
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
BUILD = os.environ.get("XRT_BUILD") or "build"


class BuildWithLibrary(build_ext):
    def run(self) -> None:
        subprocess.run(["make", f"BUILD={BUILD}"], cwd=ROOT, check=True)
        super().run()
        library = Path(self.get_ext_fullpath("xrt._core")).with_name("libxrt.so")
        subprocess.run(["strip", "-o", library, ROOT / BUILD / "libxrt.so"], check=True)


def version() -> str:
    header = (ROOT / "include/xrt.h").read_text()
    return str(re.findall(r'#define XRT_VERSION "(.+)"', header)[0])


def files(pattern: str) -> list[str]:
    return sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(pattern))


setup(
    version=version(),
    ext_modules=[
        Extension(
            "xrt._core",
            sources=files("python/core/*.c"),
            depends=[*files("python/core/*.h"), "include/xrt.h"],
            include_dirs=["include"],
            libraries=["dl"],
            extra_compile_args=["-std=c17", "-O2", "-fvisibility=hidden", "-fno-plt"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildWithLibrary},
    options={
        "build": {"build_base": os.path.join(BUILD, "python")},
        "bdist_wheel": {"py_limited_api": "cp311"},
    },
)
