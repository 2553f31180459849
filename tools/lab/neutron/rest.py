"""Neutron's REST API without an SDK, for tests that compare statuses and error types."""

import requests

from tools.lab.neutron.server import PROJECT

RESOLVER = {"dns_nameservers": ["198.51.100.53"]}
INSTANCE = {"device_owner": "compute:nova", "device_id": "instance-1"}


class Rest:
    def __init__(self, url, project=PROJECT, roles=None):
        """Without `roles`, the caller is an administrator."""
        self._url, self.project = f"{url}/v2.0", project
        self._identity = {"X-Project-Id": project, "X-Roles": roles} if roles else {}

    def send(self, method, path, body=None, headers=None):
        """The status, and the one thing in the reply: a resource, a list, or an error."""
        headers = self._identity | (headers or {})
        reply = requests.request(
            method, f"{self._url}/{path}", json=body, headers=headers, timeout=120
        )
        return reply.status_code, self.unwrapped(reply.json() if reply.content else None)

    @staticmethod
    def unwrapped(content):
        is_wrapped = isinstance(content, dict) and len(content) == 1
        return next(iter(content.values())) if is_wrapped else content or {}

    def try_create(self, kind, **fields):
        body = {kind.replace("-", "_"): {"project_id": self.project, **fields}}
        return self.send("POST", f"{kind}s".replace("policys", "policies"), body)

    def create(self, kind, **fields):
        status, resource = self.try_create(kind, **fields)
        assert status == 201, resource
        return resource

    def add_subnet(self, cidr, **fields):
        """On a network of its own."""
        return self.add_subnet_to(self.create("network")["id"], cidr, **fields)

    def try_subnet(self, network_id, cidr, **fields):
        fields |= {"network_id": network_id, "cidr": cidr, "ip_version": 6 if ":" in cidr else 4}
        return self.try_create("subnet", **fields)

    def add_subnet_to(self, network_id, cidr, **fields):
        status, subnet = self.try_subnet(network_id, cidr, **fields)
        assert status == 201, subnet
        return subnet

    def add_port(self, subnet, address=None, **fields):
        if address:
            fields["fixed_ips"] = [{"subnet_id": subnet["id"], "ip_address": address}]
        return self.create("port", network_id=subnet["network_id"], **fields)

    def try_update(self, kind, resource_id, **fields):
        return self.send("PUT", f"{kind}s/{resource_id}", {kind: fields})

    def delete(self, kind, resource):
        assert self.send("DELETE", f"{kind}s/{resource['id']}")[0] == 204


def upper_pool(prefix):
    """A subnet's fields that keep Neutron's random choices off the addresses that a test names."""
    return {"allocation_pools": [{"start": f"{prefix}.128", "end": f"{prefix}.254"}]}


def address_of(port):
    return port["fixed_ips"][0]["ip_address"]
