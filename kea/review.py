"""What in the operator's own configuration of Kea would surprise guests."""

from collections.abc import Iterator

from .transport import Json

_HEADER_FIELDS = ("next-server", "boot-file-name", "server-hostname")


def warnings(configuration: Json, version: int) -> Iterator[str]:
    """Each is said of the server, and ends with the remedy."""
    if any("libdhcp_ha." in hook["library"] for hook in configuration.get("hooks-libraries", ())):
        yield (
            "loads the HA hook, which keeps one server silent, and copies no reservation and no "
            "deleted lease; remove libdhcp_ha.so, since the agent writes to every server"
        )
    if leaking := _given_by(configuration):
        yield f"gives our guests its global {', '.join(leaking)}; move that into your own subnets"
    for each in configuration.get("client-classes", ()):
        is_optional = each.get("only-in-additional-list") or each.get("only-if-required")
        if (leaking := _given_by(each)) and not is_optional:
            yield (
                f"gives our guests in its class {each['name']} the {', '.join(leaking)}; "
                "set only-in-additional-list on the class"
            )
    needed = ["hw-address", "client-id" if version == 4 else "duid"]
    for kind in needed:
        if kind not in configuration.get("host-reservation-identifiers", needed):
            yield f"finds no guest by its {kind}; add that to host-reservation-identifiers"
    if not configuration.get("interfaces-config", {}).get("interfaces"):
        yield "listens for guests nowhere; name an interface in interfaces-config"


def _given_by(scope: Json) -> list[str]:
    options = (f"option {o.get('name') or o['code']}" for o in scope.get("option-data", ()))
    fields = (name for name in _HEADER_FIELDS if scope.get(name) not in (None, "", "0.0.0.0"))
    return [*options, *fields]
