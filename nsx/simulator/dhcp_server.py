"""A real dnsmasq for one LSN port."""

import ipaddress
import subprocess
from pathlib import Path

import tenacity

from .namespaces import program
from .state import LsnPort

_DNSMASQ_NAMES = {
    "domain_name": "domain-name",
    "routers": "router",
    "domain_name_servers": "dns-server",
    "classless_static_routes": "classless-static-route",
    "interface_mtu": "mtu",
}


class DhcpServer:
    def __init__(self, namespace: str, device: str, directory: Path) -> None:
        self._namespace = namespace
        self._device = device
        self._config_file = directory / f"{namespace}.conf"
        self._pid_file = directory / f"{namespace}.pid"
        self._lease_file = directory / f"{namespace}.leases"
        self._log_file = directory / f"{namespace}.log"
        self._config: str | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def serve(self, port: LsnPort) -> None:
        """Returns once guests get this configuration. A restart also forgets old leases."""
        config = self._config_for(port)
        if config == self._config:
            return
        self.stop()
        self._config_file.write_text(config)
        # With every host in its lease file, dnsmasq renews leases that other servers granted.
        # "dhcp-authoritative" would too, but would refuse guests that chose another server's offer.
        self._lease_file.write_text(
            "".join(f"0 {h['mac_address']} {ip} * *\n" for ip, h in port.dhcp_hosts.items())
        )
        self._pid_file.unlink(missing_ok=True)
        command = [str(program("ip")), "netns", "exec", self._namespace, str(program("dnsmasq"))]
        command += ["--keep-in-foreground", f"--conf-file={self._config_file}"]
        command += [f"--pid-file={self._pid_file}", "--log-facility=-"]
        with self._log_file.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._wait_until_listening(self._process)
        self._config = config

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = self._config = None

    def _wait_until_listening(self, process: subprocess.Popen[bytes]) -> None:
        tenacity.Retrying(
            retry=tenacity.retry_if_not_result(bool),
            wait=tenacity.wait_fixed(0.005),
            stop=tenacity.stop_after_delay(10),
            retry_error_callback=lambda state: False,
        )(lambda: self._pid_file.exists() or process.poll() is not None)
        if not self._pid_file.exists():
            raise OSError(f"dnsmasq did not start: {self._log_file.read_text().strip()}")

    def _config_for(self, port: LsnPort) -> str:
        """The API has checked every value, so none can add a line or a field."""
        subnet = ipaddress.IPv4Network(port.body["ip_address"])
        lease = port.dhcp_options.get("default_lease_time", "43200")
        lines = ["port=0", "user=root", f"dhcp-leasefile={self._lease_file}", "no-ping"]
        lines += ["dhcp-lease-max=1000000", f"interface={self._device}", "bind-interfaces"]
        lines.append(f"dhcp-range={subnet.network_address},static,{subnet.netmask},{lease}")
        # Always set the router option, even if empty, or dnsmasq offers itself as the router.
        for name, value in ({"routers": ""} | port.dhcp_options).items():
            if name in _DNSMASQ_NAMES:
                lines.append(f"dhcp-option=option:{_DNSMASQ_NAMES[name]},{value}".rstrip(","))
        lines += [
            f"dhcp-host={h['mac_address']},{h['ip_address']}" for h in port.dhcp_hosts.values()
        ]
        return "\n".join(lines) + "\n"
