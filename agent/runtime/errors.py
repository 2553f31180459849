"""Which failures are expected."""

from ...backend.errors import BackendError, RetryLater
from ...db.database import DatabaseError
from ...ipam_drivers.errors import IPAMError
from ...model.messages.fields import MalformedPayload
from ...rpc.errors import NeutronError

#: Failures of other services, which are logged without a traceback. Any other error is a bug.
EXPECTED_ERRORS = (
    RetryLater,
    BackendError,
    IPAMError,
    NeutronError,
    DatabaseError,
    MalformedPayload,
)
