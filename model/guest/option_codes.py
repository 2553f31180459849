"""The DHCP options that Neutron's users know by dnsmasq's names, and the type of each."""

from . import option_values as values
from .option_values import Encoder

#: The bytes in one DHCPv4 option.
LONGEST_OPTION = 255

_ADDRESSES = values.hexadecimal_or(values.ipv4_addresses)
_ROUTES = values.hexadecimal_or(values.routes)
_BYTE, _SHORT, _LONG = values.number(1), values.number(2), values.number(4)

ROUTER, DNS_SERVER, HOST_NAME, DOMAIN_NAME, MTU, BROADCAST = 3, 6, 12, 15, 26, 28
VENDOR, TFTP_SERVER, BOOT_FILE, ROUTES, MICROSOFT_ROUTES = 43, 66, 67, 121, 249
#: No option: dnsmasq takes this code for the header's next server.
NEXT_SERVER = 255
DNS_SERVER_6, DOMAIN_SEARCH_6, REFRESH_TIME_6 = 23, 24, 32

#: By IP version and code: the name, if there is one, and the type of the value.
KNOWN: dict[int, dict[int, tuple[str, Encoder]]] = {
    4: {
        1: ("netmask", _ADDRESSES),
        2: ("time-offset", _LONG),
        ROUTER: ("router", _ADDRESSES),
        DNS_SERVER: ("dns-server", _ADDRESSES),
        7: ("log-server", _ADDRESSES),
        9: ("lpr-server", _ADDRESSES),
        HOST_NAME: ("", values.text),
        13: ("boot-file-size", _SHORT),
        DOMAIN_NAME: ("domain-name", values.text),
        16: ("swap-server", _ADDRESSES),
        17: ("root-path", values.text),
        18: ("extension-path", values.text),
        19: ("ip-forward-enable", _BYTE),
        20: ("non-local-source-routing", _BYTE),
        21: ("policy-filter", _ADDRESSES),
        22: ("max-datagram-reassembly", _SHORT),
        23: ("default-ttl", _BYTE),
        MTU: ("mtu", _SHORT),
        27: ("all-subnets-local", _BYTE),
        31: ("router-discovery", _BYTE),
        32: ("router-solicitation", _ADDRESSES),
        33: ("static-route", _ADDRESSES),
        34: ("trailer-encapsulation", _BYTE),
        35: ("arp-timeout", _LONG),
        36: ("ethernet-encap", _BYTE),
        37: ("tcp-ttl", _BYTE),
        38: ("tcp-keepalive", _LONG),
        40: ("nis-domain", values.text),
        41: ("nis-server", _ADDRESSES),
        42: ("ntp-server", _ADDRESSES),
        44: ("netbios-ns", _ADDRESSES),
        45: ("netbios-dd", _ADDRESSES),
        46: ("netbios-nodetype", _BYTE),
        47: ("netbios-scope", values.guessed),
        48: ("x-windows-fs", _ADDRESSES),
        49: ("x-windows-dm", _ADDRESSES),
        58: ("t1", values.seconds),
        59: ("t2", values.seconds),
        60: ("vendor-class", values.guessed),
        64: ("nis+-domain", values.text),
        65: ("nis+-server", _ADDRESSES),
        TFTP_SERVER: ("tftp-server", values.text),
        BOOT_FILE: ("bootfile-name", values.text),
        68: ("mobile-ip-home", _ADDRESSES),
        69: ("smtp-server", _ADDRESSES),
        70: ("pop3-server", _ADDRESSES),
        71: ("nntp-server", _ADDRESSES),
        74: ("irc-server", _ADDRESSES),
        77: ("user-class", values.guessed),
        80: ("rapid-commit", values.guessed),
        93: ("client-arch", _SHORT),
        94: ("client-interface-id", values.guessed),
        97: ("client-machine-id", values.guessed),
        100: ("posix-timezone", values.text),
        101: ("tzdb-timezone", values.text),
        108: ("ipv6-only", _LONG),
        114: ("captive-portal", values.guessed),
        119: ("domain-search", values.hexadecimal_or(values.domain_names)),
        120: ("sip-server", values.hexadecimal_or(values.sip_servers)),
        ROUTES: ("classless-static-route", _ROUTES),
        125: ("vendor-id-encap", values.guessed),
        150: ("tftp-server-address", _ADDRESSES),
        MICROSOFT_ROUTES: ("", _ROUTES),
        NEXT_SERVER: ("server-ip-address", _ADDRESSES),
    },
    6: {
        15: ("", values.hexadecimal_or(values.parameters)),
        16: ("", values.hexadecimal_or(values.parameters)),
        21: ("sip-server-domain", values.domain_names),
        22: ("sip-server", values.ipv6_addresses),
        DNS_SERVER_6: ("dns-server", values.ipv6_addresses),
        DOMAIN_SEARCH_6: ("domain-search", values.domain_names),
        27: ("nis-server", values.ipv6_addresses),
        28: ("nis+-server", values.ipv6_addresses),
        29: ("nis-domain", values.domain_names),
        30: ("nis+-domain", values.domain_names),
        31: ("sntp-server", values.ipv6_addresses),
        REFRESH_TIME_6: ("information-refresh-time", values.seconds),
        41: ("posix-timezone", values.text),
        42: ("tzdb-timezone", values.text),
        56: ("ntp-server", values.hexadecimal_or(values.ntp_servers)),
        59: ("bootfile-url", values.text),
        60: ("bootfile-param", values.parameters),
        103: ("captive-portal", values.guessed_in_dhcpv6),
    },
}
CODES = {
    version: {name: code for code, (name, _) in known.items() if name}
    for version, known in KNOWN.items()
}

#: By IP version, the type of any other option's value, and of any suboption's.
GUESSED = {4: values.guessed, 6: values.guessed_in_dhcpv6}

#: By IP version, the option whose suboptions stand behind an enterprise's number.
ENTERPRISE = {4: 125, 6: 17}

#: These steer the exchange or the relay. With 54, for one, guests would renew at another server.
PROTOCOL = {
    4: {0, 1, *range(50, 60), 61, 80, 81, 82, 90, 91, 92, 118, 145, 220, 221},
    6: {*range(15), 18, 19, 20, 25, 26, 37, 38, 39, 43, 66, 68, 79, 135},
}
