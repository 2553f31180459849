"""How a back end fails. The agent reports the message as it is, and retries the network."""


class BackendError(Exception):
    #: The option to correct, if this failure at start means that the configuration is wrong.
    option: str | None = None


class BackendUnreachable(BackendError):
    """Its servers are down or busy. Unless `option` is set, the agent's start waits for them."""


class BackendRefused(BackendError):
    """A server has answered, and declined."""


class BackendNotFound(BackendError):
    """A server has answered that something which was expected there does not exist."""


class RetryLater(Exception):
    """Nothing has failed, but the network cannot be served yet. The message says why."""


class IncompleteSnapshot(RetryLater):
    """A port would be deleted that the snapshot may lack by mistake. The agent reads it again."""

    def __init__(self) -> None:
        super().__init__("the server's listing may lack some of its ports")
