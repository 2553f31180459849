import time


def eventually(condition, timeout=10, pause=0.002, slowing=0):
    """Return the first true result of `condition`. An AssertionError counts as "not yet".

    Each pause is longer by the share `slowing` of the time so far, up to a second.
    """
    began = time.monotonic()
    while True:
        waited = time.monotonic() - began
        try:
            if result := condition():
                return result
        except AssertionError:
            if waited > timeout:
                raise
        assert waited <= timeout, f"still not true after {timeout} s"
        time.sleep(pause + min(waited * slowing, 1))


def soon(condition):
    """For real servers, which are slow to answer and should not be hammered."""
    return eventually(condition, timeout=60, pause=0.1, slowing=0.1)
