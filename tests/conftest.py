import gc

import pytest

from tests.support.site.stack_room import make_room_below

# Otherwise an assertion that fails in a helper does not show its values.
pytest.register_assert_rewrite("tests.support.clouds")
make_room_below(pytest.Function.runtest)


def pytest_collection_finish():
    """Otherwise the collector traces every imported module again and again."""
    gc.freeze()
    gc.set_threshold(100_000)
