"""`check`."""

import argparse
import contextlib
from collections.abc import Callable

from ..agent.startup import naming_the_option
from ..agent.status import EXPECTED_ERRORS
from ..conf.loading import ConfigError
from .app import ManageCommand
from .checks import Checks, Failed, Skipped

_REMEDIES = {
    "configuration": "Correct that option.",
    "broker": "Start RabbitMQ, and give that option the value that neutron-server has.",
    "neutron-server": "Start neutron-rpc-server, and read its log.",
    "schema": "Start the database, and check [database] connection.",
    "nsx": "Check that NSX is up, and that option or nsx_controllers.",
    "ipam": "Check that the driver's store is up, and the driver's options.",
}


class Check(ManageCommand):
    """Try the configuration and all that the agent depends on. It changes nothing."""

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        with contextlib.closing(Checks(lambda: self.app.conf)) as checks:
            for name, check in checks.in_order().items():
                verdict, text = _outcome(name, check)
                self.failed |= verdict == "FAILED"
                self.app.stdout.write(f"{verdict:<8}{name:<16}{' '.join(text.split())}\n")
                self.app.stdout.flush()


def _outcome(name: str, check: Callable[[], str]) -> tuple[str, str]:
    try:
        with naming_the_option():
            return "ok", check()
    except Skipped as reason:
        return "skipped", str(reason)
    except Failed as failure:
        return "FAILED", str(failure)
    except (ConfigError, *EXPECTED_ERRORS) as error:
        return "FAILED", f"{str(error).rstrip('.')}. {_REMEDIES[name]}"
