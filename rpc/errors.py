"""Errors of the message bus. A missing resource is a normal reply, not an error."""


class NeutronError(Exception):
    pass


class NeutronUnreachable(NeutronError):
    """No answer came. The call may still have been carried out."""


class NoSuchQueue(NeutronUnreachable):
    """The call's queue does not exist: no server ever declared it, or the broker has lost it."""


class NeutronRefused(NeutronError):
    def __init__(self, method: str, kind: str, detail: str) -> None:
        super().__init__(f"neutron-server refuses {method}: {kind}: {detail}")
        #: The name of the server's exception.
        self.kind = kind


class PluginMismatch(NeutronError):
    """Our plugin in neutron-server is of another release than this agent."""


class CallFailed(NeutronError):
    """The fault is in this process. The server may have carried the call out all the same."""


class BusMisconfigured(Exception):
    def __init__(self, option: str, problem: str) -> None:
        super().__init__(problem)
        self.option = option


class BrokerUnreachable(BusMisconfigured):
    """The broker does not answer. It may be down, or the URL may be wrong."""
