from __future__ import annotations

import pytest

from cusparse_py._files import matrix_market, text
from tests.files.support import Reader


@pytest.fixture(scope="session")
def reader(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("files") / "sample")


@pytest.fixture(
    scope="class", params=["line by line", "bulk", "bulk without threads", "bulk in tiny blocks"]
)
def every_route(request):
    """Sends small files down the routes that large ones take."""
    with pytest.MonkeyPatch.context() as patch:
        if "bulk" in request.param:
            patch.setattr(matrix_market, "FEWEST_BULK_ENTRIES", 1)
        if "without threads" in request.param:
            patch.setattr(matrix_market, "has_room_for_threads", lambda _: False)
        if "tiny" in request.param:
            patch.setattr(text, "BLOCK_SIZE", 17)
        yield
