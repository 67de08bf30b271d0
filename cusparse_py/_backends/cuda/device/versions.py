"""What each cuSPARSE version has, and from which version each known defect is mended.

Whether a function exists is for `bindings.is_available` to say. Defects that need no version,
because every version takes the safe path, are noted where they are avoided.
"""

from __future__ import annotations

import enum

from .... import _runtime


class Feature(enum.Enum):
    SPARSE_LIBRARY = (12, 0, 0), "CUDA 12.0: the generic API as this package calls it"
    SLICED_ELL = (12, 1, 0), "CUDA 12.1.1"
    SOUND_SOLVER_UPDATE = (12, 2, 0), "CUDA 12.3.1: other users of updateMatrix avoid earlier ones"
    BSR_SPMV = (12, 6, 3), "CUDA 13.0.1"
    SOUND_MIXED_SPMV = (12, 6, 3), "CUDA 13.0.1: mixed precision was wrong or inaccurate before"
    SOUND_TRANSPOSED_SPMV = (12, 8, 2), "CUDA 13.3.1: a rare fault before, on unpublished inputs"


def has(feature: Feature) -> bool:
    return _runtime.library().version >= feature.value[0]
