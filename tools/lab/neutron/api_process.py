"""Runs neutron-server's API under waitress, on the port that is its one argument.

Two things are added for tests. The header X-Roles, or the token "member", stands in for a Keystone
token. And the file
`fault`, holding "fail STEP" or "die STEP", strikes once, after that step of a move.
"""

import os
import sys
from pathlib import Path

import waitress

STEPS = ("build_lsn", "bind_lsn_agent", "release_dhcp_agents", "activate_lsn", "delete_spare_ports")
STEPS_BACK = ("release_lsn_agent", "start_dhcp_agents")


def _followed_by_fault(step):
    def run(*arguments):
        step(*arguments)
        fault = Path("fault")
        kind, _, after = (fault.read_text() if fault.exists() else "").partition(" ")
        if after == step.__name__:
            fault.unlink()
            if kind == "die":
                os._exit(9)
            raise RuntimeError("an injected fault")

    return run


def main():
    port = int(sys.argv.pop())
    from neutron.wsgi.api import application
    from neutron_lib import context

    if builder := sys.modules.get("neutron_lsn.plugin.builder"):
        for name in STEPS + STEPS_BACK:
            step = getattr(builder.DhcpMetadataBuilder, name)
            setattr(builder.DhcpMetadataBuilder, name, _followed_by_fault(step))

    def with_roles(environ, start_response):
        if environ.get("HTTP_X_AUTH_TOKEN") == "member":
            environ |= {"HTTP_X_ROLES": "member,reader", "HTTP_X_PROJECT_ID": "tenant"}
        if "HTTP_X_ROLES" in environ:
            environ["neutron.context"] = context.Context.from_environ(environ)
        return application(environ, start_response)

    waitress.serve(with_roles, host="127.0.0.1", port=port, threads=8)


if __name__ == "__main__":
    main()
