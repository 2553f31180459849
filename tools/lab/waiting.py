import time


def eventually(condition, timeout=10, pause=0.002):
    """Return the first true result of `condition`. An AssertionError counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        late = time.monotonic() > deadline
        try:
            if result := condition():
                return result
        except AssertionError:
            if late:
                raise
        assert not late, f"still not true after {timeout} s"
        time.sleep(pause)


def soon(condition):
    """For real servers, which are slow to answer and should not be hammered."""
    return eventually(condition, timeout=60, pause=0.1)
