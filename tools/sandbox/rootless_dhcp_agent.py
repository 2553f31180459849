"""The stock neutron-dhcp-agent, less the two things that need root: dnsmasq and metadata."""

from typing import Any

from neutron.agent.linux import dhcp
from neutron.cmd.agents.dhcp import main


class WithoutDnsmasq(dhcp.DhcpBase):
    """Takes and gives up the DHCP port as the driver of dnsmasq does, and serves nobody."""

    active = True

    def enable(self) -> None:
        if any(subnet.enable_dhcp for subnet in self.network.subnets):
            self.device_manager.setup_dhcp_port(self.network, self.segment)

    def disable(self, retain_port: bool = False, block: bool = False, **options: Any) -> None:
        if not retain_port:
            device_id = self.device_manager.get_device_id(self.network, self.segment)
            self.device_manager.plugin.release_dhcp_port(self.network.id, device_id)

    def reload_allocations(self) -> None:
        pass

    def clean_devices(self) -> None:
        pass

    @classmethod
    def check_version(cls) -> None:
        pass

    @classmethod
    def should_enable_metadata(cls, conf: Any, network: Any) -> bool:
        return False


if __name__ == "__main__":
    from neutron.agent.dhcp.agent import DhcpAgent

    # It would ask for root to remove the files of a proxy, though it has never started one.
    DhcpAgent.disable_isolated_metadata_proxy = lambda self, network: None
    main()
