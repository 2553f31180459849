"""The client classes that one network's ports need. No I/O.

Kea tests these only for the subnets that name them, so they cost other networks' guests no test.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from ..model.sharded_map import ShardedMap, differing
from . import option_codes as codes
from .fixed_classes import TESTS
from .records import LABELLED, Identifier, KeaSubnet, Option, PortClass, Reservation
from .transport import Json

#: For one network. Ironic needs two for each boot file.
MOST_CLASSES = 64
CROWDED_OUT = (
    f"its network needs over {MOST_CLASSES} client classes in Kea, so it lacks its option 43, or "
    "the boot file, server name or next server in the header for a tag"
)

_Tables = Mapping[str, Mapping[Identifier, Reservation]]
_Sizes = dict[int, tuple[int, bool]]

#: A client that names a size below 768 bytes, which in practice is the least: 576.
_IS_SMALL = " or ".join(f"substring(option[57].hex,0,1) == 0x0{first}" for first in range(3))
#: The 308 bytes for options in such a reply, less the protocol's own, a host name and a client id.
_ROOM = 228
#: A longer list counts as asking for all, so that no client makes Kea search for long.
_LONGEST_LIST = 48
#: Kea sends these whatever we say.
_UNAVOIDABLE = (codes.ROUTER, codes.DNS_SERVER, codes.DOMAIN_NAME)
_KEPT_FIRST = (*_UNAVOIDABLE, codes.MTU, codes.BOOT_FILE, codes.TFTP_SERVER, codes.ROUTES)
#: With `never-send`, Kea needs no value that is valid for the code.
_NEVER = {"never-send": True}


class Census:
    """Counts the ports that need each class. It looks only at reservations that have changed."""

    def __init__(self) -> None:
        self._tables: _Tables = {}
        #: By subnet id and class.
        self._counts: Counter[tuple[str, PortClass]] = Counter()

    def update(self, tables: _Tables) -> bool:
        """Whether the counts have changed."""
        change: Counter[tuple[str, PortClass]] = Counter()
        for subnet_id in {*tables, *self._tables}:
            old, new = self._tables.get(subnet_id, {}), tables.get(subnet_id, {})
            for key in differing(old, new):
                for step, reservation in ((-1, old.get(key)), (1, new.get(key))):
                    for each in reservation.classes if reservation else ():
                        change[subnet_id, each] += step
        self._tables = {key: ShardedMap(table) for key, table in tables.items()}
        if has_changed := any(change.values()):
            self._counts += change
        return has_changed

    def crowded_out(self) -> set[PortClass]:
        return set(self._ranked()[MOST_CLASSES:])

    def bodies(self, subnets: Mapping[str, KeaSubnet]) -> dict[str, list[Json]]:
        """By subnet id, the JSON of its classes, without their names."""
        chosen = set(self._ranked()[:MOST_CLASSES])
        spare = MOST_CLASSES - len(chosen)
        found = {key: list(_fitting(s, f"not member('{LABELLED}')")) for key, s in subnets.items()}
        for (key, each), _ in sorted(self._counts.items(), key=lambda item: (-item[1], item[0])):
            if key in subnets and each in chosen:
                found[key].append(_body(each))
            elif key in subnets and each.sizes and spare:
                more = list(_fitting(subnets[key], f"member('{each.label}')", each))
                found[key], spare = found[key] + more, spare - len(more)
        return found

    def _ranked(self) -> list[PortClass]:
        """Those that most ports need come first."""
        ports: Counter[PortClass] = Counter()
        for (_, each), count in self._counts.items():
            if not each.sizes:
                ports[each] += count
        return sorted(ports, key=lambda each: (-ports[each], each))


def ports_crowded_out(tables: _Tables, census: Census | None = None) -> list[str]:
    """The ids of the ports for which `CROWDED_OUT` holds. A kept census makes this cheap."""
    census = census or Census()
    census.update(tables)
    lacking = census.crowded_out()
    reservations = (each for table in tables.values() if lacking for each in table.values())
    return sorted({each.port_id or "" for each in reservations if lacking & {*each.classes}})


def _body(needed: PortClass) -> Json:
    tests = [f"member('{needed.label}')", TESTS[4].get(needed.client_class)]
    options: list[Json] = [{"code": code, **_NEVER} for code in needed.withheld]
    body: dict[str, object] = {
        "test": " and ".join(f"({test})" for test in tests if test),
        "next-server": needed.next_server,
        "boot-file-name": needed.boot_file,
        "server-hostname": needed.server_name,
    }
    if needed.vendor_data:  # Only a class may define the option as plain bytes.
        body["option-def"] = [{"name": "vendor-data", "code": codes.VENDOR, "type": "binary"}]
        options.append(Option(codes.VENDOR, bytes.fromhex(needed.vendor_data)).as_json())
    return {key: value for key, value in (body | {"option-data": options}).items() if value}


def _fitting(subnet: KeaSubnet, members: str, own: PortClass | None = None) -> Iterator[Json]:
    """Kea ignores the size that a client can take, and the client would drop a larger reply.

    The class withholds some options from such a client, if it asks for more than fit.
    """
    sizes: _Sizes = {o.code: (2 + len(o.data), o.always_send) for o in subnet.options}
    for code, size, unasked in own.sizes if own else ():
        sizes[code] = size, unasked or sizes.get(code, (0, False))[1]
    if subnet.version == 6 or not (withheld := _beyond_room(sizes)):
        return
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
    yield {
        "test": f"{members} and ({_IS_SMALL}) and not ({fits})",
        "option-data": [{"code": code, **_NEVER} for code in withheld],
    }


def _beyond_room(sizes: _Sizes) -> list[int]:
    first = [code for code in _KEPT_FIRST if code in sizes]
    room, withheld = _ROOM, []
    for code in first + sorted(sizes.keys() - {*first}, key=lambda code: (sizes[code], code)):
        if sizes[code][0] <= room or code in _UNAVOIDABLE:
            room -= sizes[code][0]
        else:
            withheld.append(code)
    return sorted(withheld)
