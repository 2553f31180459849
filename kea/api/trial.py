"""Asking a server whether it would send a port's option, with a reservation for nobody."""

import threading

from ..encoding.records import Identifier, PortOption, Reservation
from .server import CommandRefused, Server
from .transport import Json

#: Kea's id for reservations outside any subnet. None of our subnets looks at those.
_NO_SUBNET = 0
_OUTSIDE_SUBNETS = threading.Lock()
#: Kea's SQL stores drop an option's client classes, so iPXE would get the wrong file.
IN_MEMORY = {"operation-target": "memory"}
#: No client has this identifier.
_NOBODY = Identifier("flex-id", b"neutron-lsn".hex(":"))
_MOST_REMEMBERED = 10_000


def naming(subnet_id: int, identifier: Identifier) -> Json:
    """The arguments of a command on one reservation."""
    named = {"identifier-type": identifier.kind, "identifier": identifier.value}
    return {"subnet-id": subnet_id, **named, **IN_MEMORY}


def why_refused_anywhere(server: Server, option: PortOption) -> str | None:
    """As `why_refused`, for a network that the server does not have yet."""
    if option.parts in server.accepted_options:
        return None
    # No pass tidies up outside our subnets, so each trial deletes what a crash may have left.
    with _OUTSIDE_SUBNETS:
        server.write("reservation-del", naming(_NO_SUBNET, _NOBODY), needs_saving=False)
        return why_refused(server, _NO_SUBNET, option)


def why_refused(server: Server, subnet_id: int, option: PortOption) -> str | None:
    """Why Kea would not send the option as it is. The server is left as it was."""
    if option.parts in server.accepted_options:
        return None
    trial, named = Reservation(_NOBODY, "trial"), naming(subnet_id, _NOBODY)

    def add(reservation: Reservation) -> None:
        body = reservation.as_json(server.version, subnet_id, {})
        server.write("reservation-add", {"reservation": body, **IN_MEMORY}, needs_saving=False)

    try:
        add(trial._replace(options=(option,)))
    except CommandRefused as error:
        add(trial)  # Raises if the option is not at fault.
        reason = f"Kea says: {ascii(error.reason.partition(' (<')[0])[1:-1]}"
    else:
        body = server.read("reservation-get", named)
        is_intact = body and Reservation.from_json(body).sent_options({}) == option.parts
        reason = "" if is_intact else "Kea would not send this value as it is"
    server.write("reservation-del", named, needs_saving=False)
    if not reason:
        if len(server.accepted_options) >= _MOST_REMEMBERED:
            server.accepted_options.clear()
        server.accepted_options.add(option.parts)
    return reason or None
