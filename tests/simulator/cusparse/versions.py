"""What each cuSPARSE version has, and its known defects. These are not toolkit versions."""

from ..errors import Violation
from ..settings import settings
from .enums import Status

_ALWAYS = (0, 0, 0)

ARRIVALS = {
    "cusparseSpGEMM_estimateMemory": (12, 0, 0),
    "SpGEMM ALG2 and ALG3": (12, 0, 0),
    "cusparseCreateBsr": (12, 1, 0),
    "cusparseCreateSlicedEll": (12, 1, 0),
    "cusparseSpSV_updateMatrix": (12, 1, 0),
    "cusparseSpMV_preprocess": (12, 3, 0),
    "cusparseSpSM_updateMatrix": (12, 3, 0),
    "BSR SpMM": (12, 5, 1),
    "null values in a descriptor": (12, 5, 10),
    "SpGEMM with 64-bit indices": (12, 6, 2),
    "workspaces without 16-byte alignment": (12, 6, 2),
    "BSR SpMV": (12, 6, 3),
    "SpMV that skips beta = 1": (12, 6, 3),
    "operands with no rows, columns or entries": (12, 6, 3),
    "repeatable SpMM CSR_ALG3": (12, 7, 2),
    "SpMV of a float32 matrix and float64 vectors": (12, 8, 1),
    "SpMV of a 16-bit matrix and float32 vectors": (12, 9, 0),
}

# The first version affected and the first one fixed. A vague report gets its widest reading.
DEFECTS = {
    "SpMV keeps state in its workspace": ((12, 1, 3), (12, 5, 4)),
    "SpMV faults on a y that is not 16-byte aligned": ((12, 0, 2), (12, 1, 1)),
    "SpMM is wrong on a C that is not 16-byte aligned": ((12, 1, 1), (12, 4, 1)),
    "pointers that are not 16-byte aligned misbehave": (_ALWAYS, (12, 7, 2)),
    "mixed-precision CSR SpMV is wrong": (_ALWAYS, (12, 6, 3)),
    "mixed-precision CSR SpMM is wrong": (_ALWAYS, (12, 7, 3)),
    "mixed-precision SELL SpMV is wrong": (_ALWAYS, (12, 8, 2)),
    "CSR SpMM fails beyond 1,048,560 columns": (_ALWAYS, (12, 7, 4)),
    "CSR SpMV and column-major SpMM fail from about 2^31 entries": (_ALWAYS, (12, 8, 0)),
    "Csr2cscEx2 corrupts values with base 1": ((12, 0, 0), (12, 1, 0)),
    "out-of-place single-precision SpSV fails": (_ALWAYS, (12, 3, 0)),
}


def _posed():
    return ".".join(map(str, settings.version))


def has(feature):
    return settings.version >= ARRIVALS[feature]


def need(feature, when=True):
    if not has(feature) and when:
        raise Violation(f"cuSPARSE {_posed()} lacks {feature}", Status.NOT_SUPPORTED)


def suffers(defect):
    first, fixed = DEFECTS[defect]
    return first <= settings.version < fixed


def avoid(defect, triggered):
    if suffers(defect) and triggered:
        raise Violation(f"in cuSPARSE {_posed()}, {defect}", Status.EXECUTION_FAILED)


def avoid_misalignment(*addresses):
    avoid("pointers that are not 16-byte aligned misbehave", any(each % 16 for each in addresses))
