"""Neutron's REST API without an SDK, for tests that compare statuses and error types."""

import requests

from tests.support.neutron_server import PROJECT


class Rest:
    def __init__(self, url):
        self._url = f"{url}/v2.0"

    def send(self, method, path, body=None, headers=None):
        """The status, and the one thing in the reply: a resource, a list, or an error."""
        reply = requests.request(
            method, f"{self._url}/{path}", json=body, headers=headers, timeout=120
        )
        content = (reply.json() if reply.content else None) or {}
        is_wrapped = isinstance(content, dict) and len(content) == 1
        return reply.status_code, next(iter(content.values())) if is_wrapped else content

    def try_create(self, kind, **fields):
        body = {kind.replace("-", "_"): {"project_id": PROJECT, **fields}}
        return self.send("POST", f"{kind}s", body)

    def create(self, kind, **fields):
        status, resource = self.try_create(kind, **fields)
        assert status == 201, resource
        return resource

    def add_subnet(self, cidr, **fields):
        """On a network of its own."""
        network_id = self.create("network")["id"]
        version = 6 if ":" in cidr else 4
        return self.create("subnet", network_id=network_id, cidr=cidr, ip_version=version, **fields)

    def add_port(self, subnet, address=None, **fields):
        if address:
            fields["fixed_ips"] = [{"subnet_id": subnet["id"], "ip_address": address}]
        return self.create("port", network_id=subnet["network_id"], **fields)

    def try_update(self, kind, resource_id, **fields):
        return self.send("PUT", f"{kind}s/{resource_id}", {kind: fields})

    def delete(self, kind, resource):
        assert self.send("DELETE", f"{kind}s/{resource['id']}")[0] == 204


def address_of(port):
    return port["fixed_ips"][0]["ip_address"]
