"""The refusals of the plugin. Each names the network and the reason."""

from neutron_lib import exceptions


class Refusal(exceptions.NeutronException):
    """What a guard raises to decline a request. It is no fault of the server."""


class LsnConflict(exceptions.Conflict):
    message = "Network %(network)s cannot be moved: %(reason)s."


class LsnUnsuitable(exceptions.BadRequest):
    message = "Network %(network)s cannot be moved: %(reason)s."


class LsnAgentUnavailable(exceptions.ServiceUnavailable):
    message = "Network %(network)s cannot be moved: %(reason)s."


class LsnMoveFailed(exceptions.ServiceUnavailable):
    message = "Moving network %(network)s failed at step %(step)s: %(reason)s. %(outcome)s."


class LsnNetworkAmbiguous(exceptions.Conflict):
    message = "Several networks are named %(name)s: %(ids)s."


class LsnCannotServe(Refusal, exceptions.Conflict):
    message = (
        "Network %(network)s is served by an LSN, and cannot have subnet %(cidr)s: %(reason)s."
    )


class LsnCannotReach(Refusal, exceptions.Conflict):
    message = (
        "Network %(network)s is served by an LSN, which reaches only flat and VLAN segments on "
        "%(physical_networks)s; add the physical network to its agent, or use net-rollback."
    )


class PrefixNotForMembers(Refusal, exceptions.Conflict):
    message = (
        "Network %(network)s shares its DHCP servers with other projects, and cannot have "
        "%(what)s: %(rule)s. An administrator may do this for you."
    )


class WouldAllowSpoofing(Refusal, exceptions.Conflict):
    message = (
        "With network %(network)s shared, a guest could pose as another project's and read its "
        "metadata, since %(what)s. An administrator or a service may do this for you."
    )


class PortOfAnotherDriver(Refusal, exceptions.InvalidInput):
    pass


class WrongKindOfDhcpAgent(Refusal, exceptions.Conflict):
    message = "The agent on %(host)s cannot host network %(network)s: %(reason)s."
