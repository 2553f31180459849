import gc


def pytest_collection_finish():
    """Otherwise the collector traces every imported module again and again."""
    gc.freeze()
    gc.set_threshold(100_000)
