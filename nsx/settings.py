"""How to reach NSX, and where to put things in it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ConnectionSettings:
    #: Base URLs, such as https://nsx-1.example.org:443.
    controllers: tuple[str, ...]
    user: str
    password: str = field(repr=False)
    timeout: float = 30
    retries: int = 2
    redirects: int = 2
    connections: int = 10
    #: False turns verification off; a path names a CA bundle.
    verify: bool | str = True
    #: The longest wait before the first retry, in seconds. The limit doubles with each retry.
    retry_wait: float = 0.2


@dataclass(frozen=True)
class Placement:
    service_cluster_id: str
    #: With a transport zone, we create missing logical switches. Without one, we wait for them.
    transport_zone_id: str | None = None
    transport_type: str = "stt"
    deployment_id: str = "default"
