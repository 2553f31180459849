"""The entry point of `neutron-nsx-simulator`."""

import argparse
import contextlib
import json
import logging
import signal
import ssl
import sys
import time
from importlib import metadata

from . import checks, data_plane
from .cluster import DEFAULT_CLUSTER_ID, Cluster
from .server import ControllerServer

LOG = logging.getLogger(__name__)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_args()
    logging.basicConfig(
        level=logging.DEBUG if arguments.debug else logging.INFO,
        format="%(asctime)s %(levelname)s %(message)s",
    )
    try:
        cluster = Cluster(arguments.nsx_version, arguments.service_cluster)
        cluster.behaviour.update(dict(arguments.set))
    except ValueError as error:
        parser.error(str(error))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    with contextlib.ExitStack() as stack:
        if not arguments.no_data_plane:
            _start_data_plane(cluster, stack)
        tls = _tls(parser, arguments.cert, arguments.key)
        for host, port in arguments.listen:
            try:
                server = ControllerServer(cluster, host, port, tls)
            except OSError as error:
                parser.exit(1, f"{parser.prog}: cannot listen on {host}:{port}: {error}\n")
            stack.callback(server.stop)
            LOG.info("%s at %s, cluster %s", cluster.server_header, server.url, cluster.cluster_id)
        while True:
            time.sleep(1)


def _start_data_plane(cluster: Cluster, stack: contextlib.ExitStack) -> None:
    if reason := data_plane.why_unavailable():
        LOG.info("Not serving real DHCP and metadata: %s", reason)
        return
    plane = data_plane.DataPlane()
    cluster.on_change = plane.follow

    @stack.callback
    def close() -> None:
        with cluster.lock:
            cluster.on_change = lambda state: None
            plane.close()


def _tls(
    parser: argparse.ArgumentParser, cert: str | None, key: str | None
) -> ssl.SSLContext | None:
    if cert is None:
        if key:
            parser.error("--key goes with --cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key)
    except OSError as error:
        parser.error(f"cannot use --cert {cert} and its key: {error}")
    return context


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="neutron-nsx-simulator",
        description="A stand-in NSX (NVP 4.x) controller. The login is admin, password admin.",
    )
    add = parser.add_argument
    add("--version", action="version", version=metadata.version("neutron-lsn"))
    add(
        "--listen",
        required=True,
        action="append",
        type=_endpoint,
        metavar="HOST:PORT",
        help="repeat it for several controllers of one cluster",
    )
    add("--nsx-version", default="4.1", help="decides the dialect (default: %(default)s)")
    add(
        "--service-cluster",
        default=DEFAULT_CLUSTER_ID,
        type=_uuid,
        metavar="UUID",
        help="default: %(default)s",
    )
    add("--cert", metavar="FILE", help="serve HTTPS with this PEM certificate")
    add("--key", metavar="FILE", help="its key, unless the certificate's file holds it")
    add(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="NAME=VALUE",
        help="switch a behaviour or a fault, such as read_status=405 or delay=0.02",
    )
    add("--no-data-plane", action="store_true", help="make no bridges and namespaces, even as root")
    add("--debug", action="store_true", help="log every request")
    return parser


def _endpoint(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def _uuid(text: str) -> str:
    try:
        return checks.uuid(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a UUID in lower case") from None


def _setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name, value if name == "match" else json.loads(value)
    except ValueError:
        return name, value
