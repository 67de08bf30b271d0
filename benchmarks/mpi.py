"""Starts ranks on this machine alone, with MPICH or Open MPI."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_ROOT = Path(__file__).parents[1]
# Each library ignores the other's settings.
_ON_LOOPBACK = {
    "HYDRA_IFACE": "lo",
    "FI_SOCKETS_IFACE": "lo",
    "FI_TCP_IFACE": "lo",
    "UCX_NET_DEVICES": "lo",
    "OMPI_MCA_btl": "^tcp,openib,ofi",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# For more ranks than cores, where one that spins holds up the rest.
YIELDING = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "OMPI_MCA_mpi_yield_when_idle": "1"}


def find_mpiexec(python: str = sys.executable) -> str | None:
    """That of Python's own environment comes first, as its MPI library does for mpi4py."""
    return shutil.which("mpiexec", path=Path(python).parent) or shutil.which("mpiexec")


def run_ranks(
    ranks: int,
    arguments: Sequence[str],
    seconds: int,
    environment: Mapping[str, str],
    python: str = sys.executable,
) -> subprocess.CompletedProcess[str]:
    """`python -m mpi4py ARGUMENTS` with one thread each, which mpiexec ends if time runs out."""
    mpiexec = find_mpiexec(python)
    if mpiexec is None:
        raise FileNotFoundError(f"there is no mpiexec beside {python} or on PATH")
    paths = os.pathsep.join(filter(None, (str(_ROOT), os.environ.get("PYTHONPATH"))))
    limits = {"MPIEXEC_TIMEOUT": str(seconds), "OMP_NUM_THREADS": "1", "PYTHONPATH": paths}
    variables = {**_ON_LOOPBACK, **environment, **limits}
    command = [mpiexec, "-n", str(ranks), python, "-m", "mpi4py", *arguments]
    return subprocess.run(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=seconds + 30,
    )
