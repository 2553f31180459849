"""NetBox in a virtual environment of its own, since it pins its libraries and needs Python 3.12."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from tools import CLONE
from tools.lab.cache import cached
from tools.lab.processes import uv
from tools.lab.servers import require

VERSION = "4.7.3"
#: Optional, or only for building NetBox's manual. They are half of the time to install.
_NOT_NEEDED = ("extra ==", "mkdocs", "zensical")


def installed_netbox():
    """The environment's bin folder. The first call makes it."""
    return cached(f"netbox-{VERSION}-venv", _install) / "venv/bin"


def _install(folder):
    environment = folder / "venv"
    uv("venv", "--clear", "--python", _python(), environment)
    install = ["pip", "install", "--python", environment]
    uv(*install, "--no-deps", f"netbox=={VERSION}")
    [package] = environment.glob("lib/*/site-packages/netbox-*.dist-info")
    needed = [
        requirement.replace("psycopg[c,", "psycopg[binary,")  # It then needs no compiler.
        for requirement in metadata.Distribution.at(package).requires
        if not any(word in requirement for word in _NOT_NEEDED)
    ]
    uv(*install, *needed)


def _python():
    named = os.environ.get("NEUTRON_LSN_TEST_NETBOX_PYTHON")
    found = next(filter(_is_new_enough, [named] if named else _interpreters()), None)
    require(found, "Python 3.12 or later for NetBox: name one in NEUTRON_LSN_TEST_NETBOX_PYTHON")
    return found


def _interpreters():
    yield sys.executable
    yield from (f"python3.{minor}" for minor in (12, 13, 14))
    # Before pyenv, whose builds are not optimised: NetBox takes a fifth longer on them.
    if micromamba := shutil.which("micromamba"):
        prefix = CLONE / ".cache/python"
        create = ["create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"]
        subprocess.run([micromamba, *create, "python=3.12"], check=False)
        yield prefix / "bin/python"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob("versions/3.*/bin/python"))


def _is_new_enough(python):
    probe = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
    return shutil.which(python) and subprocess.run(probe, capture_output=True).returncode == 0
