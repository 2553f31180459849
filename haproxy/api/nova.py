"""What a proxy's own health checks say about Nova. No I/O."""

import csv
from collections.abc import Iterable

#: By the start of HAProxy's code for a failed check.
_REMEDIES = {
    "L4": "start it, or correct LSN_NOVA",
    "L6": "check LSN_NOVA_CA and LSN_NOVA_NAME",
    "L7RSP": "if it requires TLS, set LSN_NOVA_CA and LSN_NOVA_NAME",
}


def why_nova_fails(statistics: Iterable[str]) -> str | None:
    """From the reply to `show stat`. None also if the proxy's configuration has no check."""
    rows = csv.DictReader(statistics, restval="")
    servers = [row for row in rows if row.get("status", "no check") != "no check"]
    for server in servers:  # Requests go to the first that is up.
        if server["status"].startswith("UP"):
            if not server["check_code"].startswith(("3", "4")):
                return None
            remedy = "set LSN_NOVA_NAME to the name of its virtual host"
            return f"{server['addr']} answers {server['check_code']} for /; {remedy}"
    for server in servers:
        if server["status"].startswith("DOWN"):
            return _describe(server)
    if any("resolution" in server["status"] for server in servers):
        return "the name in LSN_NOVA does not resolve; give one that DNS knows, with its domain"
    return "it is disabled in HAProxy" if servers else None


def _describe(server: dict[str, str]) -> str:
    code = server["check_status"].removeprefix("* ")  # The star marks a check in progress.
    remedy = next((text for key, text in _REMEDIES.items() if code.startswith(key)), "read its log")
    found = " ".join(filter(None, (server["check_code"], server["last_chk"])))
    return f"{server['addr']} is down ({found or server['check_desc']}); {remedy}"
