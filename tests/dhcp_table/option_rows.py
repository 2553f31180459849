"""Rows for a port's options: every name and code, values of each shape, tags, and large replies."""

from dataclasses import replace

from tests.dhcp_table.guest import Guest
from tests.dhcp_table.row import Client, Network, Port, Row
from tools.lab.network import dhcp_client as wire

_STATEFUL = {"ipv6_address_mode": "dhcpv6-stateful"}
OPTIONS = Network(
    "options", {"v4": {"cidr": "10.100.0.0/22"}, "v6": {"cidr": "2001:db8:100::/64", **_STATEFUL}}
)
_ROUTES = [{"destination": f"10.9.{n}.0/24", "nexthop": "10.101.0.2"} for n in range(18)]
ROUTED = Network("many routes", {"v4": {"cidr": "10.101.0.0/24", "host_routes": _ROUTES}})

_ROUTE = {"destination": "10.9.0.0/16", "nexthop": "10.102.0.9"}
_DEFAULT_ROUTE = {"destination": "0.0.0.0/0", "nexthop": "10.102.2.9"}
SUBNETS = Network(
    "options of subnets",
    {
        "v4": {"cidr": "10.102.0.0/24", "host_routes": [_ROUTE]},
        "no gateway": {"cidr": "10.102.1.0/25", "gateway_ip": None},
        "a default route": {
            "cidr": "10.102.2.0/24",
            "gateway_ip": None,
            "host_routes": [_DEFAULT_ROUTE],
        },
        "no resolver": {"cidr": "10.102.3.0/24", "dns_nameservers": ["0.0.0.0"]},
        "v6": {"cidr": "2001:db8:102::/64", "ipv6_address_mode": "dhcpv6-stateless"},
    },
)

IPXE, IPXE_6 = {175: b"\x13\1\1"}, {15: b"\0\4iPXE"}
PXE = {60: b"PXEClient:Arch:00007:UNDI:003016", 93: b"\0\7", 94: b"\1\3\x10"}
HTTP_BOOT = {60: b"HTTPClient:Arch:00016:UNDI:003016", 93: b"\0\x10"}
SCRIPT = "http://10.0.0.9:8080/boot.ipxe"
#: As Ironic sets them.
IRONIC = {
    "150": "10.0.0.9",
    "210": "/tftpboot/",
    "66": "10.0.0.9",
    "server-ip-address": "10.0.0.9",
    "tag:!ipxe,67": "snponly.efi",
    "tag:ipxe,67": SCRIPT,
}
IRONIC_6 = {
    "tag:!ipxe6,59": "tftp://[2001:db8::9]/snp.efi",
    "tag:ipxe6,59": "http://[2001:db8::9]/b",
}

_ONE, _TWO, _TEXT = "10.0.0.5", "10.0.0.5, 10.0.0.6", "some/Text_1"
_ONE_6, _TWO_6 = "[2001:db8::5]", "[2001:db8::5],[2001:db8::6]"
_NAME, _NAMES = "03:6f:6e:65:03:6f:72:67:00", "One.example.org,two.example.org"
#: By IP version and value, the names that `dnsmasq --help dhcp` lists.
NAMED = {
    4: {
        _TWO: "router dns-server log-server lpr-server policy-filter static-route nis-server "
        "ntp-server netbios-ns netbios-dd x-windows-fs x-windows-dm nis+-server mobile-ip-home "
        "smtp-server pop3-server nntp-server irc-server sip-server tftp-server-address",
        _ONE: "swap-server router-solicitation server-ip-address",
        _TEXT: "domain-name root-path extension-path nis-domain netbios-scope vendor-class "
        "nis+-domain tftp-server bootfile-name user-class posix-timezone tzdb-timezone",
        "1": "ip-forward-enable non-local-source-routing all-subnets-local router-discovery "
        "trailer-encapsulation ethernet-encap",
        "8": "default-ttl tcp-ttl netbios-nodetype client-arch",
        "1400": "boot-file-size max-datagram-reassembly mtu arp-timeout tcp-keepalive ipv6-only",
        "-3600": "time-offset",
        "255.255.0.0": "netmask",
        "2m": "T1",
        "400": "T2",
        "01:03:10": "client-interface-id",
        "00" + ":ab" * 16: "client-machine-id",
        _NAMES: "domain-search",
        "10.7.0.0/16,10.0.0.1,0.0.0.0/0,10.0.0.1": "classless-static-route",
        "00:00:00:09:04:01:02:61:62": "vendor-id-encap",
    },
    6: {
        _TWO_6: "sip-server dns-server nis-server nis+-server sntp-server",
        _ONE_6: "ntp-server",
        _NAMES: "sip-server-domain domain-search",
        "one.example.org": "nis-domain nis+-domain",
        "2h": "information-refresh-time",
        _TEXT: "posix-timezone tzdb-timezone bootfile-url",
        'root=a, "b,c",quiet': "bootfile-param",
    },
}
#: By IP version and value, the assigned codes that dnsmasq has no name for.
UNNAMED = {
    4: {
        _TWO: "4 5 8 10 11 72 73 75 76 85 89 112 136 138",
        _TEXT: "14 62 86 87 98 113 114 209 210 252",
        "node-7": "12",
        "10.100.3.254": "28",
        "300i": "24 152 153 154 155 211",
        "01:28:02:40": "25 117 63 99 159",
        "1": "29 30 39 116 156 157",
        "06:01:08:0a:02:61:62": "43",
        "01:0a:00:00:05": "78",
        "01:61:62": "79 151",
        _NAME: "88 137 141 213",
        "01:04:0a:00:00:05": "122",
        "00:00:00:09:03:02:61:62": "124",
        "00:02:61:62": "143",
        f"01:0a:00:00:05:0a:00:00:06:{_NAME}": "146",
        f"00:0c:00:01:09:{_NAME}": "162",
        "08:20" + ":20" * 16 + ":0a:00:00:05": "212",
        "10.7.0.0/16,10.0.0.1": "249",
    },
    6: {
        _TWO_6: "34 40 48 52 88 143",
        _ONE_6: "80",
        _TEXT: "103",
        _NAME: "33 51 57 58 64",
        "300i": "46 82 83",
        "00:07": "53 87",
        "a,bc": "15",
        "01:03:10": "62",
        "00:00:01:57:00:0a:48:54:54:50:43:6c:69:65:6e:74": "16",
        "00:00:00:09:00:01:00:02:61:62:00:02:00:01:63": "17",
        "01:4e:4f:01:01:61": "36",
        "00:02:61:62": "136",
        "20" + ":01" * 15 + f":01:{_NAME}": "74",
        f"00:01:00:09:{_NAME}": "144",
        "00:5a:00:10" + ":20" * 16: "94 96",
    },
}
#: They steer the exchange or the relay, so dnsmasq's replies would be no replies.
_STEERING = {
    4: {0, 1, *range(50, 60), 61, 80, 81, 82, 90, 91, 92, 118, 145, 220, 221},
    6: {*range(15), 18, 19, 20, 25, 26, 37, 38, 39, 43, 66, 68, 79, 135},
}
#: Neutron's driver takes 61 for the client id even in DHCPv6.
_CODES = {4: range(255), 6: [*range(61), *range(62, 160), 1000, 65535]}
#: Every code gets each of these, whether it suits the code or not.
SHAPES = {
    "text": "Text.example",
    "a small number": "1",
    "a number": "70000",
    "an address": {4: _ONE, 6: _ONE_6},
    "addresses": {4: _TWO, 6: _TWO_6},
    "bytes": "01:02:61:00",
    "many bytes": ":".join(["00", "00", "00", "09"] + ["01"] * 20),
}
_ALL_6 = b"".join(code.to_bytes(2) for code in _CODES[6] if code not in _STEERING[6])


def _asking(**kinds):
    """A history: for each kind of client, by its step's name, the options that it sends."""

    def history(guest):
        for step, options in kinds.items():
            guest.client = Client(options=options, options_6={6: _ALL_6} | options)
            (guest.boot_6 if ":" in str(guest.port["fixed_ips"][0]["ip_address"]) else guest.boot)(
                step.replace("_", " ")
            )

    return history


_EVERYTHING = {4: {55: wire.EVERY_OPTION + bytes([108])}, 6: {}}
_LITTLE, _NO_LIST = {4: {55: b"\1\3"}, 6: {6: b"\0\x17"}}, {4: {55: None}, 6: {6: None}}


def _row(name, version, options, history=None, network=OPTIONS):
    """Neutron's database sorts a port's options by name."""
    options = dict(sorted(options.items()))
    port = Port(options=options) if version == 4 else Port(on=("v6",), options_6=options)
    history = history or _asking(
        asking=_EVERYTHING[version], not_asking=_LITTLE[version], without_a_list=_NO_LIST[version]
    )
    return Row(f"DHCPv{version}: {name}", network, history, (port,))


def _by_option():
    for table in (NAMED, UNNAMED):
        for version, by_value in table.items():
            for value, names in by_value.items():
                yield from (_row(name, version, {name: value}) for name in names.split())


def _by_shape():
    for version, all_codes in _CODES.items():
        codes = [str(code) for code in all_codes if code not in _STEERING[version]]
        history = _asking(asking=_EVERYTHING[version])
        for shape, value in SHAPES.items():
            value = value[version] if isinstance(value, dict) else value
            for start in range(0, len(codes), 20):
                # dnsmasq would stretch a number to 8,192 bytes here.
                odd = ("43" if version == 4 else "17") if value.isdigit() else None
                some = [code for code in codes[start : start + 20] if code != odd]
                name = f"{shape} for {some[0]} to {some[-1]}"
                yield _row(name, version, dict.fromkeys(some, value), history)


_VALUES = {
    4: {
        "text with commas and spaces": {"root-path": r"a,b  c\d", "224": "x, y"},
        "text within spaces": {"root-path": " a "},
        "text with inner quotes": {"root-path": 'a"b"c'},
        "text with a comment": {"root-path": "a #b"},
        "quoted text": {"224": '"42"', "225": '"a, b"', "226": r'"\"\\\t"', "252": r'"\n"'},
        "empty quotes": {"224": '""'},
        "no domain": {"domain-name": '""'},
        "text that is no ASCII": {"root-path": "é", "bootfile-name": "é.efi"},
        "numbers": {"224": "255", "225": "256", "226": "-1", "227": "1s", "228": "1i", "23": "9b"},
        "short hexadecimal": {"224": "1:Ff"},
        "routes under another code": {"224": "10.7.0.0/16,10.0.0.1"},
        "brackets": {"224": "[2001:db8::1]"},
        "the server's own address": {"ntp-server": "0.0.0.0", "224": "0.0.0.0"},
        "SIP servers by name": {"sip-server": "sip.example.org,sip.example.net"},
        "a host name in capitals": {"12": "Node-7"},
        "a name in capitals": {"NTP-Server": _ONE},
        "a name and its code": {"42": _ONE, "ntp-server": "10.0.0.6"},
        "a blank router": {"router": ""},
        "blank routes": {"classless-static-route": ""},
        "253 bytes": {"224": "x" * 253},
        "255 bytes": {"224": "x" * 255},
        "43 as text": {"43": "http://10.0.0.9/ztp, more"},
        "43 as addresses": {"43": _TWO},
        "43 as bytes": {"43": "f1:09:0a:00"},
        "43 with an end": {"43": "06:01:08:ff"},
        "43 with padding": {"43": "00:06:01:08"},
        "43 out of order": {"43": "0a:01:61:06:01:08"},
        "43 with a suboption twice": {"43": "01:01:61:01:01:62"},
        "43 with an empty suboption": {"43": "01:00:02:01:62"},
        "125 for two enterprises": {"125": "00:00:00:09:03:01:01:61:00:00:0d:e9:03:04:01:62"},
        "125 out of order": {"125": "00:00:00:09:06:02:01:61:01:01:62"},
        "125 for CableLabs": {"125": "00:00:11:8b:06:02:04:0a:00:00:05"},
        "125 as text": {"125": "text"},
        "option:": {"option:ntp-server": _ONE},
        "encap: without a tag": {"encap:175,190": "user"},
        "encap:": {"tag:known,encap:175,190": "user", "tag:known,encap:175,191": "secret"},
        "encap: in 43": {"tag:known,encap:43,1": _ONE, "tag:known,encap:43,2": "7"},
        "vi-encap:": {"tag:known,vi-encap:9,1": "a", "tag:known,vi-encap:9,2": _ONE},
        "vendor:": {"tag:known,vendor:PXEClient,6": "8"},
    },
    6: {
        "an NTP server by name": {"ntp-server": "ntp.example.org"},
        "an NTP group": {"ntp-server": "[ff05::101]"},
        "an NTP server and a group": {"ntp-server": "[2001:db8::5],[ff05::101]"},
        "two NTP servers": {"ntp-server": _TWO_6},
        "an NTP server in hexadecimal": {"56": "00:01:00:10" + ":20" * 16},
        "addresses without brackets": {"dns-server": "2001:db8::5,2001:db8::6"},
        "the server's own address": {"sntp-server": "[::]", "sip-server": "[fe80::]"},
        "option6:": {"option6:sntp-server": _ONE_6},
        "vi-encap:": {"tag:known,vi-encap:9,1": "a", "tag:known,vi-encap:9,2": _ONE_6},
    },
}
_TAGS = {
    4: {
        "Ironic": IRONIC,
        "Ironic without iPXE": {"66": _ONE, "67": "pxelinux.0", "server-ip-address": _ONE},
        "Ironic by HTTP": {
            "60": "HTTPClient",
            "tag:!ipxe,67": f"{SCRIPT}.efi",
            "tag:ipxe,67": SCRIPT,
        },
        "an older Ironic": {"bootfile-name": SCRIPT, "tag:!ipxe,bootfile-name": "undionly.kpxe"},
        "a server name alone": {"tftp-server": "boot.example.org", "67": "a.efi"},
        "a boot file for iPXE alone": {"tag:ipxe,67": SCRIPT},
        "a boot file too long for the header": {"67": "x" * 130},
        "tags on the server name": {"tag:!ipxe,66": "one.example", "tag:ipxe,66": "two.example"},
        "tags on the next server": {
            "tag:!ipxe,server-ip-address": _ONE,
            "tag:ipxe,server-ip-address": "10.0.0.6",
        },
        "tags on 43": {"tag:!ipxe,43": "01:01:61", "tag:ipxe,43": "text"},
        "tags on 125": {
            "tag:!ipxe,125": "00:00:00:09:03:01:01:61",
            "tag:ipxe,125": "00:00:00:09:03:02:01:62",
        },
        "a tag on the router": {"tag:ipxe,router": _ONE},
        "a tag on the host name": {"tag:ipxe,12": "node"},
        "a tag on encap:": {"tag:ipxe,encap:175,176": "1", "tag:known,encap:175,177": "a"},
        "not gpxe": {"67": SCRIPT, "tag:!gpxe,67": "undionly.kpxe"},
        "tags that hold": {
            "tag:known,224": "a",
            "tag:#x,225": "B",
            "tag:!IPXE,226": "c",
            "tag:!ipxe6,227": "d",
            "tag:!bootp,228": "e",
        },
        "tags that never hold": {"tag:gpxe,224": "a", "tag:!known,225": "B", "tag:ipxe6,226": "c"},
        "several tags": {"tag:ipxe,tag:!x,224": "a", "tag:known,!ipxe,225": "B"},
        "tags that exclude each other": {"tag:ipxe,tag:!ipxe,224": "a"},
    },
    6: {
        "Ironic": IRONIC_6,
        "tags that hold": {"tag:known,41": "a", "tag:dhcpv6,42": "B", "tag:!ipxe,59": "c"},
        "tags on NTP": {"tag:!ipxe6,56": _ONE_6, "tag:ipxe6,56": "[2001:db8::6]"},
    },
}
_BOOTING = {
    4: _asking(
        system={},
        firmware=PXE,
        firmware_by_HTTP=HTTP_BOOT,
        iPXE=PXE | IPXE,
        system_not_asking=_LITTLE[4],
        firmware_not_asking=PXE | _LITTLE[4],
    ),
    6: _asking(system={}, iPXE=IPXE_6),
}


def _within(size, asked):
    """A history, whose client drops a reply that is larger than it has said that it can take."""

    def history(guest):
        guest.client = replace(guest.client, options={55: bytes(asked), 57: size.to_bytes(2)})
        exchange = guest.exchange

        def dropping(*arguments):
            reply = exchange(*arguments)
            return reply if reply and len(reply) + 28 <= size else None

        guest.exchange = dropping
        guest.boot()

    return history


_USUAL = [1, 3, 6, 12, 15, 28, 42]
_LARGE = {"224": "a" * 150, "225": "B" * 160, "ntp-server": _ONE}
_HUGE = {str(code): "x" * 250 for code in range(224, 230)}

BY_OPTION, BY_SHAPE = list(_by_option()), list(_by_shape())
BY_VALUE = [
    _row(name, version, options, _asking(asking=_EVERYTHING[version] | PXE if version == 4 else {}))
    if "vendor:" in name
    else _row(name, version, options)
    for version, rows in _VALUES.items()
    for name, options in rows.items()
]
BY_TAG = [
    _row(name, version, options, _BOOTING[version])
    for version, rows in _TAGS.items()
    for name, options in rows.items()
]
BY_SIZE = [
    _row("576 bytes, for none of the large options", 4, _LARGE, _within(576, _USUAL)),
    _row("576 bytes, for the first large option", 4, _LARGE, _within(576, [*_USUAL, 224])),
    _row("576 bytes, for the second large option", 4, _LARGE, _within(576, [*_USUAL, 225])),
    _row("576 bytes, for both large options", 4, _LARGE, _within(576, [*_USUAL, 224, 225])),
    _row("576 bytes, for every option", 4, _LARGE, _within(576, wire.EVERY_OPTION)),
    _row("1500 bytes, for both large options", 4, _LARGE, _within(1500, wire.EVERY_OPTION)),
    _row("1500 bytes, for more than fits", 4, _HUGE, _within(1500, wire.EVERY_OPTION)),
    _row("576 bytes, for many routes", 4, {}, _within(576, [*_USUAL, 121]), ROUTED),
    _row("576 bytes, for Microsoft's routes", 4, {}, _within(576, [*_USUAL, 249]), ROUTED),
    _row("576 bytes, for the routes twice", 4, {}, _within(576, [*_USUAL, 121, 249]), ROUTED),
    _row("576 bytes, for routes and more", 4, _LARGE, _within(576, [*_USUAL, 121, 224]), ROUTED),
]
_THREE_WAYS = _asking(asking={}, not_asking=_LITTLE[4], without_a_list=_NO_LIST[4])
BY_SUBNET = [
    *(
        Row(f"DHCPv4: on {' and '.join(on)}", SUBNETS, _THREE_WAYS, (Port(on=on),))
        for on in [
            ("v4",),
            ("no gateway",),
            ("a default route",),
            ("no resolver",),
            ("v4", "v4", "v4"),
            ("no gateway", "v4"),
        ]
    ),
    Row(
        "DHCPv4: Ironic on a second subnet", SUBNETS, _BOOTING[4], (Port(("no resolver",), IRONIC),)
    ),
    Row("DHCPv4: with a DNS name", SUBNETS, _THREE_WAYS, (Port(dns_name="node-7"),)),
    _row("blank routes on a subnet with routes", 4, {"classless-static-route": ""}, None, SUBNETS),
    _row("stateless", 6, {}, Guest.inform_6, SUBNETS),
    _row("stateless, with Ironic's options", 6, IRONIC_6, Guest.inform_6, SUBNETS),
]
ROWS = [*BY_SUBNET, *BY_OPTION, *BY_SHAPE, *BY_VALUE, *BY_TAG, *BY_SIZE]
