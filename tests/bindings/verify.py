"""Compare the bindings with the header and the library of real CUDA releases."""

import argparse
import os
import subprocess
import sys

from codegen import toolkit, wheels
from codegen.errors import CodegenError
from cusparse_py import _runtime, bindings
from cusparse_py.bindings._releases import RELEASES

from .c_check import Check


def exported_functions(library, prefix):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    names = (line.split()[-1].partition("@")[0] for line in listing.splitlines())
    return {name for name in names if name.startswith(prefix)}


def compare(package, release, source):
    """What was compared, as text, and the faults that were found."""
    exported = exported_functions(source.library, source.vendor.prefix)
    available = set(filter(package.is_available, dir(package)))
    check = Check(release, source.header, source.include_directories, package)
    faults = [f"{name} is exported but not bound" for name in sorted(exported - available)]
    faults += [f"{name} is available but not exported" for name in sorted(available - exported)]
    counts = ", ".join(f"{count} {what}" for what, count in sorted(check.counts.items()))
    bound = f"{len(exported & available)} of {len(exported)} exports bound"
    return f"{bound}; {counts}", faults + check.faults


def verify(name):
    source = (
        toolkit.find_installed() if name == "installed" else wheels.fetch(name, with_library=True)
    )
    if source.library is None:
        raise CodegenError(f"there is no libcusparse beside {source.header}")
    os.environ["CUSPARSE_PY_LIBRARY"] = str(source.library)
    version = _runtime.library().version
    label = f"cuSPARSE {'.'.join(map(str, version))}"
    if not RELEASES.was_read(version):
        raise CodegenError(f"the bindings were not generated from {label}")
    (release,) = RELEASES.nearest(version)

    summary, faults = compare(bindings, release, source)
    print(f"CUDA {release} ({label}): {summary}: {'FAILED' if faults else 'ok'}")
    for fault in faults:
        print(f"  {fault}")
    return 1 if faults else 0


def main():
    parser = argparse.ArgumentParser(prog="verify-bindings", description=__doc__)
    parser.add_argument(
        "releases",
        nargs="*",
        metavar="RELEASE",
        help='X.Y, "installed" for the toolkit at hand, or "all" (the default)',
    )
    releases = parser.parse_args().releases
    if releases in ([], ["all"]):
        releases = wheels.pinned_versions()
    if len(releases) > 1:
        # One process each, since two releases' libraries have the same soname.
        command = [sys.executable, "-m", __spec__.name]
        statuses = [subprocess.run([*command, name]).returncode for name in releases]
        return 1 if any(statuses) else 0
    try:
        return verify(releases[0])
    except CodegenError as error:
        sys.exit(f"verify-bindings: error: {error}")


if __name__ == "__main__":
    sys.exit(main())
