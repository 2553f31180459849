"""A model of a Kea daemon. It passes the same tests as the real one."""

import contextlib
import copy
import functools
import ipaddress
import itertools
import json
import marshal
import re
import time

from neutron_lsn.backend.errors import BackendUnreachable
from neutron_lsn.kea.api.working_copy import COPY, SPARE
from tests.support.kea.answers import addresses_in, answer, network
from tools.lab.kea.daemon import KeaCommands, shipped

_KINDS = ("hw-address", "client-id", "duid", "flex-id")
_PIDS = itertools.count(1)
#: Of the options that tests get wrong: the code, and the size of its items.
_ITEM_SIZES = {3: 4, 4: 4, 6: 4}


class _Refused(Exception):
    pass


class _NotFound(Exception):
    pass


@functools.cache
def _supplied_class(version):
    text = re.sub(r"^\s*//.*", "", shipped(version), flags=re.M)
    classes = json.loads(text)[f"Dhcp{version}"]["client-classes"]
    return next(each for each in classes if each["name"] == "DROP")


class KeaModel(KeaCommands):
    def __init__(self, version, url, clock=time.time, *, is_supplied=True):
        """Without `is_supplied`, its file lacks the class DROP, and reserves an address once."""
        self.version, self.url, self.clock = version, url, clock
        #: By address. They outlive a restart, as in a lease file.
        self.leases = {}
        self._file = {}, {}, {}, {"DROP": dict(_supplied_class(version))} if is_supplied else {}
        self.is_deaf, self._is_supplied = False, is_supplied
        #: Of each shared network, by name.
        self._contexts = {}
        self.start()

    def start(self):
        #: Subnets and their reservations by id, the ids of each shared network, and classes.
        self.by_id, self.hosts, self.links, self.classes = copy.deepcopy(self._file)
        #: The reservations outside any subnet, which have the subnet id 0.
        self.global_hosts, self.declines = {}, 0
        self.is_up, self._pid, self._started_at = True, next(_PIDS), self.clock()

    def use_working_copy(self):
        """As after neutron-lsn-kea-prepare."""
        self.links[COPY], self._contexts[COPY] = [], {SPARE: "spare.json"}
        self.ask("config-write")

    def as_after_a_restart(self):
        """For a look at its file. Change nothing in it."""
        other = copy.copy(self)
        other.by_id, other.hosts, other.links, other.classes = self._file
        return other

    def stop(self):
        self.is_up = False

    restart = start

    @contextlib.contextmanager
    def cut_off(self):
        self.is_up = False
        yield
        self.is_up = True

    answer = answer

    def link_of(self, subnet_id):
        return next((name for name, ids in self.links.items() if subnet_id in ids), None)

    def send(self, request, timeout):
        if not self.is_up:
            raise BackendUnreachable(f"{self.url} cannot be reached")
        if request["command"] == "version-get":
            return {"result": 0, "text": "3.0.3"}
        name = request["command"].replace(str(self.version), "").replace("-", "_")
        try:
            done = getattr(self, f"_do_{name}")(_copied(request.get("arguments")))
        except _Refused as error:
            return {"result": 1, "text": str(error)}
        except _NotFound:
            return {"result": 3}
        return {"result": 0, "arguments": _copied(done or {})}

    def _do_status_get(self, _):
        sockets = {"errors": ["the interface eth0 is down"]} if self.is_deaf else {}
        age = int(self.clock()) - int(self._started_at)
        return {"pid": self._pid, "reload": age, "sockets": sockets}

    def _do_statistic_get(self, arguments):
        declined = [lease["subnet-id"] for lease in self.leases.values() if lease["state"] == 1]
        values = {f"subnet[{key}].declined-addresses": declined.count(key) for key in declined}
        values["declined-addresses"] = len(declined)
        values[f"pkt{self.version}-decline-received"] = self.declines
        return {arguments["name"]: [[values.get(arguments["name"], 0), ""]]}

    def _do_list_commands(self, _):
        names = "reservation-add subnet{0}-add lease{0}-del class-add subnet{0}-select-test"
        return names.format(self.version).split()

    def _do_config_get(self, _):
        unique = {"ip-reservations-unique": not self._is_supplied}
        return {f"Dhcp{self.version}": {"interfaces-config": {"interfaces": ["eth0"]}, **unique}}

    def _do_config_write(self, arguments):
        if not (arguments or {}).get("filename"):
            self._file = copy.deepcopy((self.by_id, self.hosts, self.links, self.classes))

    def _do_class_list(self, _):
        return {"client-classes": [{"name": name} for name in self.classes]}

    def _do_class_del(self, arguments):
        _find(self.classes, arguments["name"])
        del self.classes[arguments["name"]]

    def _do_class_get(self, arguments):
        return {"client-classes": [_find(self.classes, arguments["name"])]}

    def _do_class_add(self, arguments):
        [body] = arguments["client-classes"]
        _require(body["name"] not in self.classes, "the class has already been defined")
        self.classes[body["name"]] = body

    def _do_class_update(self, arguments):
        [body] = arguments["client-classes"]
        _find(self.classes, body["name"]).update(body)

    def _do_network_list(self, _):
        return {"shared-networks": [{"name": name} for name in self.links]}

    def _do_network_get(self, arguments):
        _find(self.links, name := arguments["name"])
        return {"shared-networks": [{"name": name, "user-context": self._contexts.get(name, {})}]}

    def _do_network_add(self, arguments):
        [body] = arguments["shared-networks"]
        _require(body["name"] not in self.links, "duplicate network")
        self._contexts[body["name"]] = body.get("user-context", {})
        self.links[body["name"]] = []  # It stays even if its subnet is refused.
        for subnet in body.get(f"subnet{self.version}", ()):
            self._do_subnet_add({f"subnet{self.version}": [subnet]})
            self.links[body["name"]].append(subnet["id"])

    def _do_network_del(self, arguments):
        _find(self.links, arguments["name"])
        del self.links[arguments["name"]]

    def _do_network_subnet_add(self, arguments):
        _find(self.by_id, arguments["id"])
        _require(self.link_of(arguments["id"]) is None, "the subnet is in a shared network")
        _find(self.links, arguments["name"]).append(arguments["id"])

    def _do_network_subnet_del(self, arguments):
        if self.link_of(arguments["id"]) != arguments["name"]:
            raise _NotFound
        self.links[arguments["name"]].remove(arguments["id"])

    def _do_subnet_list(self, _):
        listed = ({"id": key, "subnet": body["subnet"]} for key, body in self.by_id.items())
        return {"subnets": [s | {"shared-network-name": self.link_of(s["id"])} for s in listed]}

    def _do_subnet_get(self, arguments):
        return {f"subnet{self.version}": [_find(self.by_id, arguments["id"])]}

    def _do_subnet_add(self, arguments):
        """As Kea, it refuses an equal prefix and accepts a nested one."""
        [body] = arguments[f"subnet{self.version}"]
        _require(body["id"] not in self.by_id, "the id is in use")
        _require(body["subnet"] not in self.subnets(), "a subnet with the prefix already exists")
        self.by_id[body["id"]], self.hosts[body["id"]] = body, {}

    def _do_subnet_update(self, arguments):
        [body] = arguments[f"subnet{self.version}"]
        _require(body["id"] in self.by_id, "no such subnet")
        self.by_id[body["id"]] = body

    def _do_subnet_del(self, arguments):
        _find(self.by_id, key := arguments["id"])
        if link := self.link_of(key):
            self.links[link].remove(key)
        del self.by_id[key], self.hosts[key]

    def _hosts_in(self, subnet_id):
        return _find(self.hosts, subnet_id) if subnet_id else self.global_hosts

    def _do_reservation_get_all(self, arguments):
        _require(arguments["subnet-id"] in (0, *self.hosts), "the subnet is not configured")
        return {"hosts": list(self._hosts_in(arguments["subnet-id"]).values())}

    def _do_reservation_get(self, arguments):
        if address := arguments.get("ip-address"):
            _require(arguments["subnet-id"] in self.hosts, "the subnet is not configured")
            hosts = self.hosts[arguments["subnet-id"]].values()
            found = [host for host in hosts if address in addresses_in(host)]
            _require(len(found) < 2, "more than one reservation is found")
            return _find(dict(enumerate(found)), 0)
        key = arguments["identifier-type"], arguments["identifier"]
        return _find(self._hosts_in(arguments["subnet-id"]), key)

    def _do_reservation_del(self, arguments):
        self._do_reservation_get(arguments)
        del self._hosts_in(arguments["subnet-id"])[
            arguments["identifier-type"], arguments["identifier"]
        ]

    def _do_reservation_add(self, arguments):
        body = arguments["reservation"]
        _require(
            not body["subnet-id"] or body["subnet-id"] in self.hosts, "the subnet is not configured"
        )
        hosts, key = self._hosts_in(body["subnet-id"]), _key_of(body)
        for option in body.get("option-data", ()) if self.version == 4 else ():
            size = 1 if option.get("space") else _ITEM_SIZES.get(option["code"], 1)
            _require(len(option["data"]) // 2 % size == 0, "option data does not match")
            if option["code"] == 122:  # Kea keeps only the suboptions of this one.
                option["data"] = ""
        taken = {address for host in hosts.values() for address in addresses_in(host)}
        for address in addresses_in(body):
            prefix = network(self.by_id[body["subnet-id"]]["subnet"])
            _require(ipaddress.ip_address(address) in prefix, "the address is outside the subnet")
            _require(self._is_supplied or address not in taken, "the address is reserved already")
        _require(key not in hosts, "the host exists already")
        hosts[key] = body

    def _do_reservation_update(self, arguments):
        """As in Kea, the old one is gone even if the new one is refused."""
        body = arguments["reservation"]
        assert self.version == 4, "this command can crash kea-dhcp6 3.0"
        _require(self.hosts.get(body["subnet-id"], {}).pop(_key_of(body), None), "host not found")
        self._do_reservation_add(arguments)

    def _do_lease_get(self, arguments):
        return _find(self.leases, arguments["ip-address"])

    def _do_lease_get_all(self, arguments):
        return {
            "leases": [n for n in self.leases.values() if n["subnet-id"] in arguments["subnets"]]
        }

    def _do_lease_get_page(self, arguments):
        after = ipaddress.ip_address(arguments["from"])
        later = sorted(a for a in map(ipaddress.ip_address, self.leases) if a > after)
        return {"leases": [self.leases[str(address)] for address in later[: arguments["limit"]]]}

    def _do_lease_update(self, arguments):
        _require(arguments["subnet-id"] in self.by_id, "invalid subnet-id")
        del arguments["force-create"]
        self.leases[arguments["ip-address"]] = {"state": 0, "hostname": ""} | arguments

    def _do_lease_del(self, arguments):
        self._do_lease_get(arguments)
        del self.leases[arguments["ip-address"]]


def _copied(value):
    return marshal.loads(marshal.dumps(value))


def _key_of(host):
    return next((kind, host[kind]) for kind in _KINDS if kind in host)


def _find(table, key):
    if key not in table:
        raise _NotFound
    return table[key]


def _require(condition, text):
    if not condition:
        raise _Refused(text)
