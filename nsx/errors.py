"""What can go wrong with NSX. Absent, unreachable and refused are never confused."""


class NsxError(Exception):
    pass


class NsxNotFound(NsxError):
    pass


class NsxUnreachable(NsxError):
    """Down, busy or read-only. The request was not carried out, unless it is a ReplyLost."""


class NotAController(NsxUnreachable):
    """Something answers at the address, but not as NSX would."""


class NsxUntrusted(NotAController):
    """The controller's certificate does not verify."""


class ReplyLost(NsxUnreachable):
    """The request may have been carried out."""


class ReplyTimedOut(ReplyLost):
    """The request may have been carried out, or may still be."""


class NsxRefused(NsxError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class MalformedReply(NsxRefused):
    """NSX answers, but with something that cannot be used."""


class LoginRefused(NsxRefused):
    pass


class UnsupportedVersion(NsxError):
    pass


class ClusterNotFound(NsxError):
    pass


class SwitchMissing(NsxError):
    """The L2 plugin has not made the network's logical switch yet."""
