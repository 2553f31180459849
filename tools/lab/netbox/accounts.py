"""Accounts in NetBox, with the permissions that the manual lists."""

import re
import uuid

from tools import CLONE

_MANUAL = CLONE / "docs/netbox.md"

RELEASED_PERMISSIONS = {
    **{kind: ["view", "add", "change", "delete"] for kind in ("ipam.ipaddress", "ipam.prefix")},
    **{kind: ["view", "add", "delete"] for kind in ("ipam.iprange", "ipam.vrf")},
    **{kind: ["view", "add"] for kind in ("extras.tag", "extras.customfield")},
}
#: The manual has always allowed the right to add these to be withdrawn after `db-sync`.
WITHOUT_DB_SYNC = {"extras.tag": ["view"], "extras.customfield": ["view"]}


def documented_permissions():
    """Actions by object type, such as `ipam.prefix`."""
    rows = re.findall(r"^\| (\w+ > .*) \| (view.*) \|$", _MANUAL.read_text(), re.MULTILINE)
    return {
        name.lower().replace(" > ", ".").replace(" ", ""): actions.split(", ")
        for names, actions in rows
        for name in names.split(", ")
    }


def add_account(api, permissions, **token_fields):
    """Returns its token."""
    name = uuid.uuid4().hex
    user = api.users.users.create(username=name, password=f"Aa1-{uuid.uuid4()}")
    api.users.permissions.create(
        [
            {"name": f"{name} {kind}", "object_types": [kind], "actions": does, "users": [user.id]}
            for kind, does in permissions.items()
        ]
    )
    token = api.users.tokens.create(user=user.id, **token_fields)
    return f"nbt_{token.key}.{token.token}"


def add_tenant(api, projects=None):
    name = str(uuid.uuid4())
    fields = {"neutron_projects": projects}
    return api.tenancy.tenants.create(name=f"Tenant {name}", slug=name, custom_fields=fields)
