"""CPython keeps frames in chunks of 16 KB, and unmaps a chunk as soon as its last call returns.

Neutron's deep calls cross those edges so often that this takes a fifth of its time.
"""


def make_room_below(function):
    """A frame of over 512 KB gets a chunk of 1 MB, and the calls that it makes use the rest."""
    function.__code__ = function.__code__.replace(co_stacksize=2**16)
