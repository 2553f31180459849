"""What can go wrong on the bus. An absent resource is an answer, not one of these."""


class NeutronError(Exception):
    pass


class NeutronUnreachable(NeutronError):
    """No answer came. The call may still have been carried out."""


class NoSuchQueue(NeutronUnreachable):
    """Nobody has ever listened for the call, or the broker has forgotten that."""


class NeutronRefused(NeutronError):
    def __init__(self, method: str, kind: str, detail: str) -> None:
        super().__init__(f"neutron-server refuses {method}: {kind}: {detail}")
        #: The name of the server's exception.
        self.kind = kind


class CallFailed(NeutronError):
    """The fault is in this process. The server may have carried the call out all the same."""


class BusMisconfigured(Exception):
    def __init__(self, option: str, problem: str) -> None:
        super().__init__(problem)
        self.option = option


class BrokerUnreachable(BusMisconfigured):
    """Waiting may help, though the URL may just as well be wrong."""
