"""Classes that keep a DHCPv4 reply within 576 bytes. No I/O.

Kea ignores the size that a client can take, and the client would drop a larger reply.
"""

from collections.abc import Iterable

from ...model.guest import option_codes as codes
from .records import LABELLED, Json, Option, Sizes, label_of

_ByCode = dict[int, tuple[int, bool]]

#: A client that names a size below 768 bytes, which in practice is the least: 576.
_IS_SMALL = " or ".join(f"substring(option[57].hex,0,1) == 0x0{first}" for first in range(3))
#: The 308 bytes for options in such a reply, less the protocol's own, a host name and a client id.
_ROOM = 228
#: A longer list counts as asking for all, so that no client makes Kea search for long.
_LONGEST_LIST = 48
#: Kea sends these whatever we say.
_UNAVOIDABLE = (codes.ROUTER, codes.DNS_SERVER, codes.DOMAIN_NAME)
_KEPT_FIRST = (*_UNAVOIDABLE, codes.MTU, codes.BOOT_FILE, codes.TFTP_SERVER, codes.ROUTES)


def fitting_class(of_subnet: Iterable[Option], own: Sizes = ()) -> Json | None:
    """It withholds some options from such a client, if that asks for more than fit.

    It is for the ports whose options have these sizes. None if all options fit.
    """
    sizes: _ByCode = {o.code: (2 + len(o.data), o.always_send) for o in of_subnet}
    for code, size, unasked in own:
        sizes[code] = size, unasked or sizes.get(code, (0, False))[1]
    if not (withheld := _beyond_room(sizes)):
        return None
    members = f"member('{label_of(own)}')" if own else f"not member('{LABELLED}')"
    asked = f"hexstring(substring(option[55].hex,0,{_LONGEST_LIST}),'')"
    # Kea's expressions cannot add numbers, so each option stands as a text of its length.
    terms = [
        f"'{'x' * size}'"
        if unasked or code in _UNAVOIDABLE
        else f"ifelse(match('(..)*{code:02x}.*',{asked}),'{'x' * size}','')"
        for code, (size, unasked) in sorted(sizes.items())
    ]
    fits = f"substring(option[55].hex,{_LONGEST_LIST},1) == ''"
    fits += f" and option[55].exists and substring({' + '.join(terms)},{_ROOM},1) == ''"
    return {
        "test": f"{members} and ({_IS_SMALL}) and not ({fits})",
        "option-data": never_sent(withheld),
    }


def never_sent(withheld: Iterable[int]) -> list[Json]:
    """With `never-send`, Kea needs no value that is valid for the code."""
    return [{"code": code, "never-send": True} for code in withheld]


def _beyond_room(sizes: _ByCode) -> list[int]:
    first = [code for code in _KEPT_FIRST if code in sizes]
    room, withheld = _ROOM, []
    for code in first + sorted(sizes.keys() - {*first}, key=lambda code: (sizes[code], code)):
        if sizes[code][0] <= room or code in _UNAVOIDABLE:
            room -= sizes[code][0]
        else:
            withheld.append(code)
    return sorted(withheld)
