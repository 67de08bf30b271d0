import operator

import numpy as np
import pytest

import cusparse_py as cs
from tests import support as s

pytestmark = pytest.mark.filterwarnings("error")

DENSE = s.L_DENSE
ASSIGNMENTS = {
    "*=": (lambda A: operator.imul(A, 2), 2 * DENSE),
    "/=": (lambda A: operator.itruediv(A, 2), DENSE / 2),
    "+=": (lambda A: operator.iadd(A, A.T), DENSE + DENSE.T),
    "-=": (lambda A: operator.isub(A, A), 0 * DENSE),
    "@=": (lambda A: operator.imatmul(A, A.T), DENSE @ DENSE.T),
}


@pytest.mark.parametrize("symbol", ASSIGNMENTS)
@pytest.mark.parametrize("follow", [cs.SpMVPlan, cs.TriangularSolver, lambda A: A.T])
def test_it_warns_only_while_something_follows_the_matrix(device, symbol, follow):
    (assign, expected), A = ASSIGNMENTS[symbol], cs.SparseMatrix(DENSE, device=device)
    with follow(A) as follower, pytest.warns(RuntimeWarning, match="set_values") as caught:
        s.assert_close(assign(A), expected)
    assert symbol in str(caught[0].message)
    assert type(follower).__name__ in str(caught[0].message)
    assert caught[0].filename == __file__
    s.assert_close(A, DENSE)
    s.assert_close(assign(A), expected)


def test_a_view_warns_of_its_matrix_and_a_matrix_of_its_operator(device):
    A = cs.SparseMatrix(DENSE, device=device)
    view = A.T
    with pytest.warns(RuntimeWarning, match="set_values"):
        view *= 2
    wrapped = cs.aslinearoperator(A)
    with pytest.warns(RuntimeWarning, match="set_values"):
        A *= 2
    s.assert_close(wrapped @ np.ones(2), DENSE.sum(1))


def test_snapshots_and_past_products_give_no_warning(device):
    A = cs.SparseMatrix(DENSE, device=device)
    kept = [cs.ilu0(A), cs.jacobi(A), A.T @ np.ones(2), 2 * A, cs.cg(A, np.ones(2), maxiter=1)]
    cs.SpMVPlan(A)
    A *= 3
    s.assert_close(A, 3 * DENSE)
    s.assert_close(kept[3], 2 * DENSE)
