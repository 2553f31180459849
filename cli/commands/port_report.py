"""The `port-report` command."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from ...model.findings import IN_THE_BACK_END, Finding, Link, State, in_order, unseen
from ...model.rules.port_chain import NO_DHCP_NEEDED, AgentStatus, PortInNeutron, of_agents
from ...model.text import escaped
from ...rpc.neutron import AGENT_BINARY
from ..listing import ListCommand
from ..neutron_api import ApiError, Rest
from ..port_lookup import Json, SeveralPorts, find_port

#: Longer than the plugin waits for an agent.
_TIMEOUT_SECONDS = 35
_CHECK_THE_SERVER = "Check OS_* or --os-cloud, and that neutron-server runs; then read its log."


class PortReport(ListCommand):
    """Follow a port from Neutron to its guest's lease, and name the first broken link."""

    wraps_cells = True

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("port", metavar="PORT", help="an id, a name, an IP address or a MAC")
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        try:
            status = super().run(parsed_args)
        except SeveralPorts as error:
            for line in (str(error), *error.lines):
                self.app.LOG.error("%s", line)
            return 1
        # Another format is for a program, which expects nothing else on stdout.
        stream = self.app.stdout if parsed_args.formatter == "table" else self.app.stderr
        stream.writelines(f"{escaped(line)}\n" for line in _verdict(self._findings))
        return status

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        try:
            api = Rest(self.app.options.os_cloud, _TIMEOUT_SECONDS)
            api.require_access()
            self._findings = _findings(api, find_port(api, parsed_args.port))
        except ApiError as error:
            if not error.is_an_outage:
                raise
            self._findings = unseen([Link.PORT], str(error), _CHECK_THE_SERVER)
        self.failed = any(finding.fails for finding in self._findings)
        # A table would be too wide with the remedies, and the verdict repeats the one that matters.
        is_brief = parsed_args.formatter == "table" and not parsed_args.columns
        columns = ["link", "state", "detail", *["remedy"] * (not is_brief)]
        return columns, [[each.as_dict()[name] for name in columns] for each in self._findings]


def _findings(api: Rest, port: Json) -> list[Finding]:
    if "lsn" not in api.extensions:
        why = "neutron-server lacks our plugin, so the API cannot show this"
        remedy = f"On the agent's machine, run: neutron-nsx-manage net-sync {port['network_id']}"
        return in_order(_from_the_api(api, port, why, f"{remedy} --dry-run"))
    try:
        reply = api.get(f"/lsn-port-reports/{port['id']}")
        return list(map(Finding.from_dict, reply["lsn_port_report"]["findings"]))
    except ApiError as error:
        if not error.is_an_outage:
            raise
        why = f"the plugin does not answer: {error}"
    return in_order(_from_the_api(api, port, why, _CHECK_THE_SERVER))


def _from_the_api(api: Rest, port: Json, why: str, remedy: str) -> Iterator[Finding]:
    """`why` and `remedy` are for the links that only the plugin could show."""
    network_id = port["network_id"]
    subnet_ids = dict.fromkeys(fixed["subnet_id"] for fixed in port["fixed_ips"])
    subnets = [api.get(f"/subnets/{key}")["subnet"] for key in subnet_ids]
    seen = PortInNeutron(port, api.get(f"/networks/{network_id}")["network"], subnets)
    yield from seen.resources()
    yield from seen.provisioning(None)
    if subnets:
        yield from unseen([Link.IPAM], why, remedy)
    if not seen.needs_dhcp:
        yield NO_DHCP_NEEDED
        return
    yield from unseen(IN_THE_BACK_END, why, remedy)
    registered = list(api.listing("agents", agent_type="DHCP agent"))
    if not (registered and "dhcp_agent_scheduler" in api.extensions):
        detail = "the cloud has no DHCP or LSN agent; if it runs OVN, that answers the port"
        yield Finding(Link.AGENT, State.UNKNOWN, detail, "Without OVN, start an agent.")
        return
    hosting = list(map(_status, api.get(f"/networks/{network_id}/dhcp-agents")["agents"]))
    if hosting:
        side = "an LSN" if all(agent.is_lsn_agent for agent in hosting) else "DHCP agents"
        yield Finding(Link.NETWORK, State.OK, f"{seen.network_name()} is on {side}")
    yield from of_agents(network_id, hosting, list(map(_status, registered)))


def _status(agent: Json) -> AgentStatus:
    is_ours = agent["binary"] == AGENT_BINARY
    return AgentStatus(agent["id"], agent["host"], is_ours, agent["alive"], agent["admin_state_up"])


def _verdict(findings: Sequence[Finding]) -> Iterator[str]:
    if failing := [finding for finding in findings if finding.fails]:
        # A link that is known to be broken is worth naming, even behind one that cannot be seen.
        broken = [finding for finding in failing if finding.state is State.BROKEN]
        for first in dict.fromkeys([failing[0], *broken[:1]]):
            kind = "broken link" if first.state is State.BROKEN else "link that cannot be seen"
            yield f"First {kind} ({first.link}): {first.detail}"
            yield f"Remedy: {first.remedy}"
        return
    for note in (finding for finding in findings if finding.state is State.NOTE):
        yield f"Note ({note.link}): {note.detail}. {note.remedy}".rstrip()
    yield "The port is served."
