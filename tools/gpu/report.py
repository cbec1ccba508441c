"""Checks and times XRT on a GPU, in under eight minutes, and writes one report."""

from __future__ import annotations

import argparse
import ctypes
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cases

import xrt

HERE = Path(__file__).parent
Section = tuple[bool, list[str]]

# The most seconds that each part may take. They add up to under seven and a half minutes.
SECONDS = {"cases": 220, "sanitizer": 30, "bandwidth": 40, "products": 35, "torch": 25}
SANITIZERS = ("memcheck", "racecheck", "synccheck")
SAMPLE = 24


def describe_gpu() -> tuple[bool, str]:
    """Whether the driver is the simulated one, and a line about the GPU."""
    driver = ctypes.CDLL(os.environ.get("XRT_CUDA_DRIVER") or "libcuda.so.1")
    if hasattr(driver, "xrt_sim_counter"):
        return True, "a simulated driver. No GPU ran, and the times mean nothing"
    name, version = ctypes.create_string_buffer(256), ctypes.c_int()
    driver.cuDeviceGetName(name, len(name), 0)
    driver.cuDriverGetVersion(ctypes.byref(version))
    return (
        False,
        f"{name.value.decode()}, CUDA {version.value // 1000}.{version.value % 1000 // 10}",
    )


def conformance(folder: Path, names: list[str], seconds: float, *wrapper: str) -> Section:
    threads = 1 if wrapper else min(len(os.sched_getaffinity(0)), 16)
    runner = cases.Runner(folder, time.monotonic() + seconds, threads, wrapper)
    return cases.summarise(names, runner.run(names))


def sanitize(folder: Path, names: list[str], tool: str, simulated: bool) -> Section:
    command = shutil.which("compute-sanitizer")
    if simulated or not command:
        return True, [f"Skipped: there is no {'GPU' if simulated else 'compute-sanitizer'}."]
    small = [name for name in names if not name.startswith("exported/")]
    sample = small[SANITIZERS.index(tool) :: max(len(small) // SAMPLE, 1)]
    options = (f"--tool={tool}", "--error-exitcode=9")
    return conformance(folder, sample, SECONDS["sanitizer"], command, *options)


def script(seconds: float, name: str, *arguments: str, **environment: str) -> Section:
    done = subprocess.run(
        ["timeout", "-k", "2", str(seconds), sys.executable, "-B", HERE / name, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | environment,
    )
    ending = [f"exit {done.returncode}"] if done.returncode else []
    return not done.returncode, [*done.stdout.splitlines(), *ending]


class Report:
    """It is written as it grows, so that a run which is cut short still leaves one."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("")
        self.path, self.ok = path, True
        self.start = self.latest = time.monotonic()

    def write(self, text: str) -> None:
        print(text, flush=True)
        with self.path.open("a") as file:
            print(text, file=file)

    def add(self, title: str, section: Section) -> None:
        ok, lines = section
        seconds, self.latest = time.monotonic() - self.latest, time.monotonic()
        self.ok &= ok
        self.write(f"\n== {title} ({seconds:.0f} s){'' if ok else ': FAILED'}\n" + "\n".join(lines))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the conformance cases")
    parser.add_argument("report", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    o = parser.parse_args()
    report = Report(o.report)
    try:
        xrt.compile("func.func @main() { return }", "cuda")
    except xrt.Error as error:
        report.write(f"gpu-check FAILED: {error}")
        return 1
    simulated, gpu = describe_gpu()
    report.write(f"XRT {xrt.__version__} on {gpu}.")

    names = cases.find(o.folder, simulated=simulated)[:: o.every]
    report.add("Conformance", conformance(o.folder, names, SECONDS["cases"]))
    for tool in SANITIZERS:
        report.add(f"compute-sanitizer: {tool}", sanitize(o.folder, names, tool, simulated))
    tiny = ["--simulated"] if simulated else []
    report.add("Bandwidth", script(SECONDS["bandwidth"], "speed.py", "bandwidth", *tiny))
    products = (SECONDS["products"], "speed.py", "products", *tiny)
    report.add("Products, with cuBLASLt if it is installed", script(*products))
    report.add("Products, with XRT's kernels alone", script(*products, XRT_CUBLASLT=""))
    report.add("DLPack with PyTorch", script(SECONDS["torch"], "with_torch.py"))

    verdict = ("passed" if report.ok else "FAILED") + (" (simulated)" if simulated else "")
    report.write(f"\ngpu-check {verdict} in {time.monotonic() - report.start:.0f} s.")
    return 0 if report.ok else 1


if __name__ == "__main__":
    sys.exit(main())
