"""Child processes, for tests of state that a process can set only once, and small C libraries."""

import functools
import os
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


@functools.cache
def installed_toolkit():
    from codegen import toolkit

    return toolkit.find_installed()


def run(*command, cwd=ROOT, **variables):
    """Run without the simulator's library, which the test process itself is set to use."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CUSPARSE_PY_")}
    environment |= {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, text=True, capture_output=True
    )


def python(*arguments, **options):
    """The output of a child Python, which must succeed."""
    result = run(sys.executable, *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def in_child(cuda=None):
    """Run a test in a new process, on the installed library or on that of a given release."""

    def decorate(test):
        @functools.wraps(test)
        def launch():
            variables = {}
            if cuda:
                from codegen import wheels

                variables["CUSPARSE_PY_LIBRARY"] = wheels.fetch(cuda, with_library=True).library
            name = test.__name__
            python("-c", f"from {test.__module__} import {name}; {name}.__wrapped__()", **variables)

        return launch

    return decorate


def build_library(path, source, *flags):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    command = [*compiler, "-shared", "-fPIC", "-o", path, "-xc", "-", "-xnone", *flags]
    subprocess.run(list(map(str, command)), input=source, text=True, check=True)
    return path
