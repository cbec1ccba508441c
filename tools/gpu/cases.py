"""Runs conformance cases on the GPU, many to a process, since the driver is slow to start.

A case that fails on the CPU too is counted apart, and is no failure. A fault in a kernel ends a
process's use of the GPU, so the cases that were then running are each tried again alone.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PASSED, UNSUPPORTED, FAILED = "passed", "failed on the CPU too", "failed"
TOO_LONG = Path(__file__).with_name("too-long-to-simulate.txt")


@dataclass(frozen=True)
class Outcome:
    verdict: str
    why: str = ""
    seconds: float = 0


def find(folder: Path, pattern: str = "", simulated: bool = False) -> list[str]:
    """Names such as "edges/empty". The long ones come last, so that they hold up no others."""
    long = set(re.findall(r"^\w\S*", TOO_LONG.read_text(), re.M))
    names = (f"{p.parent.name}/{p.stem}" for p in sorted(folder.glob("cases/*/*.mlir")))
    chosen = (n for n in names if re.search(pattern, n) and not (simulated and n in long))
    return sorted(chosen, key=lambda name: name in long)


# The worker


def work(folder: Path, names: Sequence[str], threads: int) -> None:
    """Prints a line as each case starts, and another as it ends."""
    sys.path.insert(0, str(folder))
    case, run = importlib.import_module("case"), importlib.import_module("run")
    lock = threading.Lock()

    def tell(*fields: object) -> None:
        with lock:
            print(json.dumps(fields), flush=True)

    def check(name: str) -> None:
        tell(name)
        start, program = time.monotonic(), folder / "cases" / f"{name}.mlir"
        runs = case.load(folder / "cases" / f"{name}.npz")
        why = run.through_python(program, "cuda", runs)
        if why and "a kernel has failed" in why:
            print(why, file=sys.stderr, flush=True)
            os._exit(1)
        verdict = PASSED
        if why:
            verdict = UNSUPPORTED if run.through_python(program, "cpu", runs) else FAILED
        tell(name, verdict, why or "", time.monotonic() - start)

    # With no GPU, fail once and not for each case.
    importlib.import_module("xrt").compile("func.func @main() { return }", device="cuda")
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(check, names))


# Its supervisor


@dataclass(frozen=True)
class Runner:
    folder: Path
    deadline: float
    threads: int = 1
    wrapper: tuple[str, ...] = ()  # a command that runs the worker, such as a sanitizer

    def attempt(self, names: Sequence[str]) -> tuple[dict[str, Outcome], list[str], str]:
        """Returns the outcomes, the cases that never ended, and any complaint of the worker."""
        seconds = max(self.deadline - time.monotonic(), 0.01)
        command = ["timeout", "-k", "2", f"{seconds:.2f}", *self.wrapper, sys.executable, "-B"]
        command += [__file__, str(self.folder), "--worker", f"--threads={self.threads}"]
        done = subprocess.run(
            command, input="\n".join(names), capture_output=True, text=True, errors="replace"
        )
        output = done.stdout.splitlines()
        lines = [json.loads(line) for line in output if re.fullmatch(r'\[".*\]', line)]
        outcomes = {line[0]: Outcome(*line[1:]) for line in lines if len(line) > 1}
        unfinished = [line[0] for line in lines if line[0] not in outcomes]
        noise = "\n".join([*(line for line in output if not line.startswith('["')), done.stderr])
        complaint = f"exit {done.returncode}: {noise.strip()[-1000:]}" if done.returncode else ""
        return outcomes, unfinished, complaint

    def run(self, names: Sequence[str]) -> dict[str, Outcome]:
        """Lacks the cases for which there was no time."""
        results: dict[str, Outcome] = {}
        while left := [name for name in names if name not in results]:
            outcomes, unfinished, complaint = self.attempt(left)
            results |= outcomes
            if time.monotonic() >= self.deadline:
                break
            if complaint and not unfinished:
                results["(the process)"] = Outcome(FAILED, complaint)
                break
            for name in unfinished:
                alone = self.threads == 1 or len(left) == 1
                results |= {name: Outcome(FAILED, complaint)} if alone else self.run([name])
        return results


def summarise(names: Sequence[str], results: dict[str, Outcome]) -> tuple[bool, list[str]]:
    verdicts = [outcome.verdict for outcome in results.values()]
    lines = [f"FAIL {name}: {o.why}" for name, o in sorted(results.items()) if o.verdict == FAILED]
    counts = [f"{verdicts.count(v)} {v}" for v in (PASSED, FAILED, UNSUPPORTED)]
    missed = [name for name in names if name not in results]
    if missed:
        counts.append(f"{len(missed)} not reached, from {missed[0]} on")
    ok = PASSED in verdicts and FAILED not in verdicts and not missed
    return ok, [*lines, ", ".join(counts)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the one that holds run.py and cases/")
    parser.add_argument("-k", default="", help="a regular expression on suite/name")
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="of each process")
    parser.add_argument("--seconds", type=float, default=3600, help="stop after this long")
    parser.add_argument("--simulated", action="store_true", help=f"leave out {TOO_LONG.name}")
    parser.add_argument("--slowest", type=int, default=0, help="list this many cases by time")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    o = parser.parse_args()
    if o.worker:
        work(o.folder, sys.stdin.read().split(), o.threads)
        return 0
    if not (o.folder / "run.py").exists():
        print(f"Skipped the conformance cases: there is no {o.folder}.")
        return 0
    names = find(o.folder, o.k, o.simulated)[:: o.every]
    runner = Runner(o.folder, time.monotonic() + o.seconds, o.threads)
    with ThreadPoolExecutor(o.processes) as pool:
        shares = pool.map(runner.run, (names[i :: o.processes] for i in range(o.processes)))
        results = {name: outcome for share in shares for name, outcome in share.items()}
    for name in sorted(results, key=lambda name: -results[name].seconds)[: o.slowest]:
        print(f"{results[name].seconds:7.2f} s  {name}")
    ok, lines = summarise(names, results)
    print(*lines[:-1], f"cuda{' (simulated)' if o.simulated else ''}: {lines[-1]}", sep="\n")
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
