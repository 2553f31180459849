"""The `check` command."""

import argparse
import contextlib
from collections.abc import Callable

from ...agent.runtime.errors import EXPECTED_ERRORS
from ...conf.loading import ConfigError
from ...model.text import escaped
from ...rpc.deadline import in_background
from ...rpc.errors import CallFailed
from ..app import ManageCommand
from ..checks import Checks, Failed, Skipped

_DEADLINE_SECONDS = 30
_REMEDIES = {
    "configuration": "Correct that option.",
    "broker": "Check that RabbitMQ runs, and that this option is as neutron-server has it.",
    "neutron-server": "Check that neutron-rpc-server runs, and read its log.",
    "schema": "Check that the database runs, and [database] connection.",
    "ipam": "Check that the driver's store is up, and the driver's options.",
}
_BACKEND_REMEDY = "Check that the back end is up, and the options that name its servers."


class Check(ManageCommand):
    """Try the configuration and all that the agent depends on. It changes nothing."""

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        with contextlib.closing(Checks(lambda: self.app.conf)) as checks:
            for name, check in checks.in_order().items():
                verdict, text = self._outcome(name, check)
                self.failed |= verdict == "FAILED"
                self.app.stdout.write(f"{verdict:<8}{name:<16}{escaped(' '.join(text.split()))}\n")
                self.app.stdout.flush()

    def _outcome(self, name: str, check: Callable[[], str]) -> tuple[str, str]:
        remedy = _REMEDIES.get(name, _BACKEND_REMEDY)
        try:
            with self.app.naming_option_and_file():
                return "ok", in_background(check).result(_DEADLINE_SECONDS)
        except TimeoutError:
            return "FAILED", f"It has not answered in {_DEADLINE_SECONDS} s. {remedy}"
        except Skipped as reason:
            return "skipped", str(reason)
        except Failed as failure:
            return "FAILED", str(failure)
        except CallFailed as error:
            return "FAILED", f"{error}. Report that as a bug."
        except (ConfigError, *EXPECTED_ERRORS) as error:
            return "FAILED", f"{str(error).rstrip('.')}. {remedy}"
