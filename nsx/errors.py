"""What can go wrong with NSX. Absent, unreachable and refused are never confused."""

from ..backend.errors import BackendError, BackendNotFound, BackendRefused, BackendUnreachable


class NsxError(BackendError):
    pass


class NsxNotFound(NsxError, BackendNotFound):
    option = "nsx_controllers"


class NsxUnreachable(NsxError, BackendUnreachable):
    """Down, busy or read-only. The request was not carried out, unless it is a ReplyLost."""


class NotAController(NsxUnreachable):
    """Something answers at the address, but not as NSX would."""

    option = "nsx_controllers"


class NsxUntrusted(NotAController):
    """The controller's certificate does not verify."""

    option = "nsx_ca_file"


class ReplyLost(NsxUnreachable):
    """The request may have been carried out."""


class ReplyTimedOut(ReplyLost):
    """The request may have been carried out, or may still be."""


class NsxRefused(NsxError, BackendRefused):
    option = "nsx_user"

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class MalformedReply(NsxRefused):
    """NSX answers, but with something that cannot be used."""


class LoginRefused(NsxRefused):
    option = "nsx_user or nsx_password"


class UnsupportedVersion(NsxError):
    option = "nsx_controllers"


class ClusterNotFound(NsxError):
    option = "default_service_cluster_uuid"


class SwitchMissing(NsxError):
    """The L2 plugin has not made the network's logical switch yet."""
