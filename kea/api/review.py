"""What in the operator's own configuration of Kea would surprise guests."""

from collections.abc import Iterator

from .transport import Json
from .working_copy import COPY, context_of

_HEADER_FIELDS = ("next-server", "boot-file-name", "server-hostname")


def warnings(configuration: Json, version: int, persist: bool | None = False) -> Iterator[str]:
    """Each is said of the server, and ends with the remedy."""
    hooks = " ".join(hook["library"] for hook in configuration.get("hooks-libraries", ()))
    if version == 4 and "libdhcp_bootp." not in hooks:
        yield "answers no BOOTP client; add libdhcp_bootp.so to hooks-libraries"
    if not configuration.get("compatibility", {}).get("lenient-option-parsing"):
        yield (
            "ignores a client that sends a malformed name; add "
            '"compatibility": { "lenient-option-parsing": true }'
        )
    if "libdhcp_ha." in hooks:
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
    yield from _of_sockets(configuration)
    if persist is not False and context_of(configuration.get("shared-networks"), COPY) is None:
        harm = (
            "never starts again if it is killed while it saves"
            if persist
            else "comes back empty if it restarts while the agent is down"
        )
        yield (
            f"runs on no working copy, so it {harm}; install the drop-in "
            f"kea-dhcp{version}-server.conf, which runs neutron-lsn-kea-prepare, and restart Kea"
        )


def _of_sockets(configuration: Json) -> Iterator[str]:
    listening = configuration.get("interfaces-config", {})
    if not listening.get("interfaces"):
        yield "listens for guests nowhere; name an interface in interfaces-config"
    elif not listening.get("service-sockets-max-retries"):
        yield (
            "never listens on a link that comes up after it has started; add "
            '"service-sockets-max-retries": 2000000000 to interfaces-config'
        )
    for socket in configuration.get("control-sockets", ()):
        asks_for_certificate = socket.get("trust-anchor") and socket.get("cert-required", True)
        asks_for_login = socket.get("authentication", {}).get("clients")
        if socket.get("socket-type") != "unix" and not (asks_for_certificate or asks_for_login):
            yield (
                f"obeys whoever can connect to port {socket.get('socket-port')}; use a Unix socket "
                "instead, or give that one a login"
            )


def _given_by(scope: Json) -> list[str]:
    options = (f"option {o.get('name') or o['code']}" for o in scope.get("option-data", ()))
    fields = (name for name in _HEADER_FIELDS if scope.get(name) not in (None, "", "0.0.0.0"))
    return [*options, *fields]
