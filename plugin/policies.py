"""Who may use /v2.0/lsns."""

from oslo_policy import policy

_ACTIONS = (
    (
        "get_lsn",
        "Report who serves a network, or why a port is not served",
        "GET",
        ["/lsns", "/lsns/{network_id}", "/lsn-port-reports/{port_id}"],
    ),
    ("create_lsn", "Move a network to an LSN", "POST", ["/lsns"]),
    ("delete_lsn", "Move a network back to DHCP agents", "DELETE", ["/lsns/{network_id}"]),
)


def list_rules() -> list[policy.DocumentedRuleDefault]:
    return [
        policy.DocumentedRuleDefault(
            name,
            "rule:admin_only",
            description,
            [{"method": method, "path": path} for path in paths],
            scope_types=["project"],
        )
        for name, description, method, paths in _ACTIONS
    ]
