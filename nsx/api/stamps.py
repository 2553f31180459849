"""Whose an object in NSX is: by its deployment id, and by the generated id of its cloud."""

from collections.abc import Callable

from ...model.cloud_id import CloudId
from ..client import Json, NsxClient, path
from ..wire import replies, tags


class Stamps:
    def __init__(self, client: NsxClient, deployment_id: str) -> None:
        self._client = client
        self._deployment_id = deployment_id
        self.cloud_id: Callable[[], CloudId] = CloudId

    def tags_for(self, values: dict[str, str]) -> list[dict[str, str]]:
        return tags.encode(self._deployment_id, {tags.CLOUD: self.cloud_id().value, **values})

    def may_use(self, resource: Json) -> bool:
        """For a network that Neutron confirms. One without our marks may be the VMware plugin's."""
        is_deployments = tags.value(resource, tags.OWNER) in (None, self._deployment_id)
        return is_deployments and self.cloud_id().may_adopt(tags.value(resource, tags.CLOUD))

    def is_ours(self, resource: Json) -> bool:
        """For a network that Neutron confirms: whether we have made it, and so may delete it."""
        is_marked = replies.is_resource(resource) and tags.value(resource, tags.OWNER)
        return bool(is_marked) and self.may_use(resource)

    def is_stamped(self, resource: Json) -> bool:
        return self.is_ours(resource) and self.cloud_id().owns(tags.value(resource, tags.CLOUD))

    def is_unsure(self, resource: Json) -> bool:
        stamp = tags.value(resource, tags.CLOUD)
        return self.is_ours(resource) and self.cloud_id().is_unsure(stamp)

    def is_due(self, resource: Json) -> bool:
        return self.is_ours(resource) and not self.is_stamped(resource)

    def stamp_with_ports(self, collection: str, parent: Json) -> None:
        """Stamp a switch or an LSN after its ports, so that a rerun finds it still due."""
        for port in self._client.find(path(collection, parent["uuid"], "lport")):
            self._stamp(path(collection, parent["uuid"], "lport", port["uuid"]), port)
        self._stamp(path(collection, parent["uuid"]), parent)

    def _stamp(self, target: str, resource: Json) -> None:
        if self.is_due(resource):  # NSX replaces all tags, so the others are sent again.
            others = [tag for tag in resource["tags"] if tag.get("scope") != tags.CLOUD]
            stamp = {"scope": tags.CLOUD, "tag": self.cloud_id().value}
            self._client.put(target, {"tags": [*others, stamp]})
