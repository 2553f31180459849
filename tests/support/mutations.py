"""Hypothesis strategies that damage real input, which reaches deeper than input made at random."""

import copy

from hypothesis import strategies as st

#: What a converter may take for an address, a number or text, and then stumble over.
_AWKWARD = st.sampled_from(
    [
        *("", " ", "\0", "\ud800", "\N{ARABIC-INDIC DIGIT ONE}", "9" * 5000, "-1", "0x1", "../x"),
        *("1.2.3", "1.2.3.4/", "1.2.3.4/-1", "1.2.3.4/255.0.255.0", "::/129", "fe80::1%eth0"),
        *("192.0.2.0/31", "::ffff:1.2.3.4", "ff:ff:ff:ff:ff:ff", "00:11:22:33:44:55\n", "1" * 16),
        *(-1, 2**64, "ABCDEF00-0000-4000-8000-00000000000A"),
    ]
)
JSON = st.recursive(
    _AWKWARD | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=4,
)


def _places(value):
    """Every container in it, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def mutated(draw, original):
    """A copy in which up to three parts are replaced, removed, or taken from elsewhere in it."""
    root = [copy.deepcopy(original)]
    for _ in range(draw(st.integers(1, 3))):
        places = list(_places(root))[::-1]  # Hypothesis favours the first, and the root is dull.
        position = st.integers(0, len(places) - 1)
        holder, key = places[draw(position)]
        action = draw(st.sampled_from(["replace", "replace", "remove", "copy"]))
        if action == "remove" and holder is not root:
            del holder[key]
        elif action == "copy":
            other, other_key = places[draw(position)]
            holder[key] = copy.deepcopy(other[other_key])
        else:
            holder[key] = draw(JSON)
    return root[0]


@st.composite
def spliced(draw, content):
    """The bytes, with a short stretch replaced."""
    start = draw(st.integers(0, len(content)))
    filler = st.binary(max_size=4) | st.sampled_from([b'"', b"\\", b"\n", b"[" * 70, b"[" * 5000])
    return content[:start] + draw(filler) + content[start + draw(st.integers(0, 4)) :]
