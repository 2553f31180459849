"""What kinds of DHCP client put into their messages."""

from tests.dhcp_table.row import Client
from tools.lab.network.dhcp_client import packed


def _codes(*codes):
    return b"".join(code.to_bytes(2) for code in codes)


def _by_mac(mac_address):
    return b"\1" + packed(mac_address)


def _uuid(mac_address):
    return packed(mac_address) + bytes(10)


def _vendors_duid(mac_address):
    return b"\0\2\0\0\xab\x11\7\7" + packed(mac_address)[::-1]


def _boots(vendor_class, architecture):
    asked = bytes([1, 2, 3, 4, 5, 6, 12, 13, 15, 17, 18, 22, 23, 28, 40, 41, 42, 43, 50, 51, 54])
    asked += bytes([58, 59, 60, 66, 67, 97, *range(128, 136)])
    options = {55: asked, 57: (1472).to_bytes(2), 60: vendor_class, 93: architecture.to_bytes(2)}
    return options | {94: b"\1\3\x10", 97: lambda mac: b"\0" + _uuid(mac)}


BIOS = Client(_boots(b"PXEClient:Arch:00000:UNDI:002001", 0), header={"secs": 4})
UEFI = Client(
    _boots(b"PXEClient:Arch:00007:UNDI:003016", 7),
    {1: lambda mac: b"\0\4" + _uuid(mac), 6: _codes(59, 60, 23, 16), 61: b"\0\7", 62: b"\1\3\x10"},
    iaids=(0x5A5A5A5A,),
)
IPXE = Client(
    _boots(b"PXEClient:Arch:00007:UNDI:003010", 7) | {61: _by_mac, 77: b"iPXE", 175: b"\x13\1\1"},
    {1: lambda mac: b"\0\4" + _uuid(mac)[::-1], 6: _codes(23, 24, 59, 60), 15: b"\0\4iPXE"},
    iaids=(0x1234,),
)
WINDOWS = Client(
    {
        55: bytes([1, 3, 6, 15, 31, 33, 43, 44, 46, 47, 119, 121, 249, 252]),
        57: None,
        12: b"DESKTOP-7",
        60: b"MSFT 5.0",
        61: _by_mac,
        81: b"\0\0\0DESKTOP-7",
    },
    {
        1: lambda mac: b"\0\1\0\1\x2a\0\0\0" + packed(mac),
        6: _codes(17, 23, 24, 39),
        16: b"\0\0\1\x37\0\x08MSFT 5.0",
        39: b"\0\x09DESKTOP-7\0",
    },
    {"flags": 0},
)
NETWORKD = Client(
    {
        55: bytes([1, 3, 6, 12, 15, 26, 33, 42, 114, 119, 120, 121]),
        12: b"ubuntu",
        61: lambda mac: b"\xff\0\0\0\7" + _vendors_duid(mac),
    },
    {1: _vendors_duid, 6: _codes(23, 24, 31, 56, 82), 14: b"", 39: b"\1\6ubuntu"},
    {"flags": 0},
    iaids=(7,),
)
DHCLIENT = Client(
    {55: bytes([1, 28, 2, 3, 15, 6, 119, 12, 44, 47, 26, 121, 42]), 57: None, 12: b"debian"},
    {6: _codes(23, 24, 39, 31)},
    {"flags": 0},
)


def infiniband_id(guid):
    """As Ironic sets it."""
    return f"ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:00:00:{guid:02x}"


def on_infiniband(client_id):
    return Client({61: packed(client_id)}, header={"htype": 32, "hlen": 0, "mac_address": ""})


#: By what is odd about them.
EMBEDDED = {
    "no parameter list": Client({55: None, 57: None}),
    "an empty parameter list": Client({55: b""}),
    "a code twice in its parameter list": Client({55: bytes([1, 3, 3, 6, 1, 0, 255])}),
    "a short packet": Client(header={"size": 0}, options={55: b"\1\3\6", 57: None}),
    "a padded packet": Client(header={"size": 1400}),
    "no end option": Client(header={"end": b"", "size": 0}),
    "padding in place of the end": Client(header={"end": b"", "size": 548}),
    "rubbish after the end": Client(header={"end": b"\xff\x0c\x40abc"}),
    "a size below the least": Client({55: b"\1\3\6", 57: (300).to_bytes(2)}),
    "an empty host name": Client({12: b""}),
    "a host name that ends in zeros": Client({12: b"bmc\0\0\0"}),
    "a host name of only zeros": Client({12: bytes(8)}),
    "a host name with odd bytes": Client({12: b"my b\xfcro_1!..x"}),
    "a host name of 200 bytes": Client({12: b"h" * 200}),
    "an empty FQDN": Client({81: b"\0\0\0"}),
    "an FQDN with odd bytes": Client({81: b"\0\0\0my b\xfcro..x"}),
    "an FQDN in the wrong encoding": Client({81: b"\4\0\0bmc.example"}),
    "an empty vendor class": Client({60: b""}),
    "a user class as plain text": Client({77: b"RRAS.Microsoft"}),
    "option 43 as plain text": Client({43: b"switch-7"}),
    "option 124 as plain text": Client({124: b"switch"}),
    "an empty client id": Client({61: b""}),
    "a client id of one byte": Client({61: b"\1"}),
    "a client id as text": Client({61: b"\0cisco-aabb.cc00.0100-Vl1"}),
    "a machine id without its type": Client({97: bytes(range(16))}),
    "a wish for a longer lease": Client({51: (10**7).to_bytes(4)}),
    "a wish for rapid commit": Client({80: b""}),
    "a wish to do without IPv4": Client({55: bytes([1, 3, 6, 108])}),
    "text in the header": Client(header={"sname": b"server", "file": b"boot.bin"}),
    "the hardware type of IEEE 802": Client(header={"htype": 6}),
}
