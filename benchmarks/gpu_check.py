"""Runs every GPU test and benchmark on a real GPU, and writes one report."""

from __future__ import annotations

import argparse
import contextlib
import datetime
import hashlib
import importlib.metadata
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_PACKAGES = ("cupy", "torch", "jax", "numba", "mpi4py", "nvmath-python", "nvidia-cusparse")
_MOST_CHARACTERS = 60_000
_PROBE_SECONDS, _TEST_SECONDS = 60, 90


class Step(NamedTuple):
    name: str
    command: list[str]
    seconds: float
    # Why it cannot run here.
    obstacle: str = ""


def real_matrix(name: str) -> Path | None:
    """Inside the checkout first, since a copy of the tree may have nothing beside it."""
    places = (folder / "shared" / "matrices" / name for folder in (ROOT, ROOT.parent))
    return next((path for path in places if path.exists()), None)


def pytest_command(*arguments: str, seconds: float = _TEST_SECONDS) -> list[str]:
    """A test that hangs in C can only be stopped with its worker, which xdist then replaces."""
    workers = str(min(os.cpu_count() or 1, 12))
    return [
        *(sys.executable, "-m", "pytest", "-q", "--tb=short", "-rfEs", "--failures-at-once"),
        *("-p", "no:cacheprovider", "-p", "no:benchmark", "-n", workers, "--dist=worksteal"),
        *(f"--timeout={seconds}", "--timeout-method=thread", *arguments),
    ]


def _sanitized(tool: str, command: list[str]) -> Step:
    program = shutil.which("compute-sanitizer")
    options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
    obstacle = "" if program else "compute-sanitizer was not found"
    return Step(tool, [str(program), *options, *command], 45, obstacle)


def _steps(folder: Path) -> list[Step]:
    program, sample = [sys.executable, "-m", "cusparse_py"], real_matrix("bcsstk13.mtx")
    tests = pytest_command("--gpu", "-m", "(cuda or gpu) and not downloads", "--durations=5")
    tests += [f"--ignore=tests/{name}" for name in ("bindings", "codegen", "files", "simulator")]
    benchmark = [sys.executable, "-m", "benchmarks", "--device", "cuda"]
    return [
        Step("check", [*program, "check"], 40),
        Step("demo", [*program, "bench", *([str(sample)] if sample else [])], 30),
        Step("tests", tests, 210),
        _sanitized("memcheck", [*program, "check"]),
        # NVIDIA's own kernels are not ours to mend, and would take most of the time.
        _sanitized("racecheck", ["--kernel-name-exclude", "regex=^_Z", *program, "check"]),
        Step("benchmark", [*benchmark, "--json", str(folder / "gpu-benchmark.json")], 300),
    ]


def _run(
    command: list[str], seconds: float, show: Callable[[str], object] = len
) -> tuple[str, str]:
    """The verdict and the output. `show` gets each line at once, so a hang loses none."""
    variables = {**os.environ, "PYTHONUNBUFFERED": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=ROOT,
            env=variables,
            start_new_session=True,
            errors="replace",
        )
    except OSError as error:
        return "FAILED", str(error)
    lines: list[str] = []

    def relay() -> None:
        for line in process.stdout or ():
            lines.append(line.replace(f"{ROOT}/", "").replace(f"{sys.prefix}/", ""))
            show(lines[-1])

    reader = threading.Thread(target=relay, daemon=True)
    reader.start()
    try:
        verdict = "FAILED" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        verdict = "TIMED OUT"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        reader.join(5)
    return verdict, "".join(lines).strip()


def _heading() -> str:
    verdict, commit = _run(["git", "describe", "--always", "--dirty", "--abbrev=12"], 5)
    # A copied tree may have no history, so the sources identify themselves too.
    files = (ROOT / "cusparse_py").rglob("*")
    sources = sorted(path for path in files if path.suffix in (".py", ".cu", ".cuh"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    versions = sorted(
        f"{package.name} {package.version}"
        for package in importlib.metadata.distributions()
        if (package.name or "").startswith(_PACKAGES)
    )
    facts = {
        "Date": datetime.date.today().isoformat(),
        "Commit": os.environ.get("GIT_COMMIT") or (commit if verdict == "passed" else "unknown"),
        "Digest of cusparse_py/": digest[:16],
        "Card and driver": "; ".join(_run(query, 10)[1].splitlines()),
        "Packages": ", ".join(versions),
    }
    return "# GPU report\n\n" + "".join(f"- {name}: {fact}\n" for name, fact in facts.items())


def _run_logged(step: Step, folder: Path) -> tuple[str, str]:
    if step.obstacle:
        return "skipped", step.obstacle
    with (folder / f"{step.name}.log").open("w") as log:

        def show(line: str) -> None:
            for stream in (log, sys.stdout):
                print(line, end="", file=stream, flush=True)

        return _run(step.command, step.seconds, show)


def run_steps(steps: list[Step], report: Path, heading: str) -> bool:
    rows, sections, verdicts = ["| Step | Result | Seconds |", "|---|---|---|"], [], []
    for step in steps:
        print(f"== {step.name}", flush=True)
        start = time.monotonic()
        verdict, output = _run_logged(step, report.parent)
        verdicts.append(verdict)
        rows.append(f"| {step.name} | {verdict} | {time.monotonic() - start:.0f} |")
        sections.append(f"## {step.name}\n\n```text\n{output[-_MOST_CHARACTERS:]}\n```\n")
        report.write_text("\n".join([heading, *rows, "", *sections]))
    print(*rows, sep="\n")
    return "passed" in verdicts and set(verdicts) <= {"passed", "skipped"}


def main() -> int:
    names = [step.name for step in _steps(Path())]
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("folder", type=Path, help="where gpu-report.md and each step's log go")
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the steps to run")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    report, heading = folder / "gpu-report.md", _heading()
    probe = "import cusparse_py as cs; cs.to_device([0.0], 'cuda')"
    verdict, output = _run([sys.executable, "-c", probe], _PROBE_SECONDS)
    if verdict != "passed":
        message = f"FAILED: no usable GPU. {output.rpartition(chr(10))[2]}"
        report.write_text(f"{heading}\n{message}\n")
        print(message)
        return 1
    steps = [step for step in _steps(folder) if step.name in options.only]
    passed = run_steps(steps, report, heading)
    print(f"{'Passed' if passed else 'FAILED'}. The report is {report}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
