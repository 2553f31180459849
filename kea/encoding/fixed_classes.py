"""The client classes that every server gets, whatever its ports. No I/O."""

from ...model.guest import option_codes as codes
from . import infiniband
from .records import MARK, Json, Option, options_as_json

IPXE, NOT_IPXE = f"{MARK}-ipxe", f"{MARK}-not-ipxe"
#: In DHCPv4, these two divide `NOT_IPXE`.
FIRMWARE, PLAIN = f"{MARK}-firmware", f"{MARK}-plain"
#: dnsmasq sends every option to a client that has no list of those that it wants.
ASKS_NOTHING = f"{MARK}-asks-nothing"

_IS_IPXE, _IS_IPXE_6 = "option[175].exists", "substring(option[15].hex,2,4) == 'iPXE'"
_BOOTS = (
    "option[93].exists or substring(option[60].hex,0,9) == 'PXEClient' "
    "or substring(option[60].hex,0,10) == 'HTTPClient'"
)
#: By IP version and name.
TESTS = {
    4: {
        IPXE: _IS_IPXE,
        NOT_IPXE: f"not ({_IS_IPXE})",
        FIRMWARE: f"not ({_IS_IPXE}) and ({_BOOTS})",
        PLAIN: f"not ({_IS_IPXE} or {_BOOTS})",
        **infiniband.TESTS,
    },
    6: {IPXE: _IS_IPXE_6, NOT_IPXE: f"not ({_IS_IPXE_6})"},
}

#: Valid as text, as a flag, as numbers, as addresses and as domain names.
_ANY_VALUE = b"\1a\1a\1a\1a\1a\1a\2aa\0"
_NAME = b"\1a\0"
#: By IP version and code, for the options that `_ANY_VALUE` does not suit.
_VALUES = {
    4: {
        codes.VENDOR: b"",
        codes.ROUTES: bytes(5),
        122: b"",
        124: b"\0\0\0\1\2\1a",
        125: b"\0\0\0\1",
        143: b"\0\1a",
        146: bytes(9) + _NAME,
        159: bytes(4),
        162: b"\0\6\0\1\3" + _NAME,
        212: bytes(22),
    },
    6: {
        16: b"\0\0\0\1\0\1a",
        17: b"\0\0\0\1",
        56: b"",
        60: b"\0\1a",
        74: bytes(17) + _NAME,
        136: b"\0\1a",
        144: b"\0\1\0\3" + _NAME,
    },
}
#: Codes that Kea may yet define are missing, since a later Kea must start with what we saved.
_UNASKED = {
    4: {
        *range(2, 80),
        *range(85, 90),
        93,
        94,
        *range(97, 102),
        108,
        *range(112, 118),
        *range(119, 123),
        *range(128, 139),
        141,
    }
    | {*range(150, 158), 175, *range(209, 214), *range(224, 255)},
    6: {*range(15, 43), 46, 48, *range(51, 54), *range(56, 63), 64, 80, 82, 83, 87, 88, 103, 143},
}


def _asks_nothing(version: int) -> Json:
    """`always-send` makes Kea look for a code's value. Nobody is in the class that gets these."""
    options = (
        Option(code, _VALUES[version].get(code, _ANY_VALUE), f"{MARK}-nobody", always_send=True)
        for code in {*_UNASKED[version], *_VALUES[version]} - codes.PROTOCOL[version]
    )
    return {
        "test": f"not option[{55 if version == 4 else 6}].exists",
        "only-in-additional-list": True,
        "option-data": options_as_json(options),
    }


#: By IP version and name, the rest of each one's JSON.
BODIES: dict[int, dict[str, Json]] = {
    version: {name: {"test": test} for name, test in tests.items()}
    | {ASKS_NOTHING: _asks_nothing(version)}
    for version, tests in TESTS.items()
}
