"""The commands and settings of docs/migration.md."""

import re

from tools import CLONE

RUNBOOK = (CLONE / "docs/migration.md").read_text()
RUNBOOK_COMMANDS = re.findall(r"^ *neutron-nsx-manage (.*)$", RUNBOOK, re.M)
[PILOT_CONFIG] = re.findall(r"^```ini\n(.*?)^```", RUNBOOK, re.M | re.S)
#: After the pilot, when new networks get LSNs.
PLUGIN_CONFIG = PILOT_CONFIG.replace("new_networks = none\n", "")
#: As the last release spells it.
OLD_PLUGIN_CONFIG = PLUGIN_CONFIG.replace("[lsn]", "[nsx]")
