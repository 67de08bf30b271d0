"""What to use for each method of pyculib's `Sparse` that `compat` does not have."""

_BY_REPLACEMENT = {
    "indexing of the dense vector, as in y[xInd]": "axpyi doti dotci gthr gthrz roti sctr",
    "cusparse_py.spmv; SparseMatrix.tune() finds blocks by itself": (
        "bsrmv bsrmv_matrix bsrxmv hybmv"
    ),
    "cusparse_py.TriangularSolver": (
        "csrsv_analysis csrsv_solve csrsm_analysis csrsm_solve hybmv_analysis hybmv_solve"
    ),
    "cusparse_py.compat.csrmm2": "csrmm2",
    "cusparse_py.compat.csrgeam": "csrgeam XcsrgeamNnz",
    "cusparse_py.compat.csrgemm": "csrgemm csrgemm_ez XcsrgemmNnz",
    "cusparse_py.ic0": "csric0",
    "cusparse_py.ilu0": "csrilu0",
    "cusparse_py.solve_tridiagonal": "gtsv gtsv_nopivot gtsvStridedBatch",
    "cusparse_py.SparseMatrix, which takes any format": "bsr2csr Xcoo2csr hyb2csr",
    "cusparse_py.SparseMatrix.to_scipy(format)": "csr2bsr Xcsr2bsrNnz Xcsr2coo",
    "cusparse_py.SparseMatrix.tune(), which chooses the layout": "csr2hyb csc2hyb dense2hyb",
    "cusparse_py.compat.csr2csc": "csr2csc hyb2csc",
    "cusparse_py.compat.csr2dense": "csr2dense hyb2dense",
    "cusparse_py.compat.csc2dense": "csc2dense",
    "cusparse_py.compat.dense2csr": "dense2csr nnz",
    "cusparse_py.compat.dense2csc": "dense2csc",
    "the argument stream= of cusparse_py.spmv": "stream",
    "cusparse_py.bindings": "api",
}

REPLACEMENTS = {
    method: replacement
    for replacement, methods in _BY_REPLACEMENT.items()
    for method in methods.split()
}
