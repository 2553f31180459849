import gc

import pytest

from tests.support.site.stack_room import make_room_below

make_room_below(pytest.Function.runtest)


def pytest_collection_finish():
    """Otherwise the collector traces every imported module again and again."""
    gc.freeze()
    gc.set_threshold(100_000)
