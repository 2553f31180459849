"""NetBox in a virtual environment of its own, since it pins its libraries and needs Python 3.12."""

import fcntl
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from tools import CLONE
from tools.lab.servers import require

VERSION = "4.7.3"
_CACHE = CLONE / ".cache"
#: Optional, or only for building NetBox's manual. They are half of the time to install.
_NOT_NEEDED = ("extra ==", "mkdocs", "zensical")


def installed_netbox():
    """The environment's bin folder. The first call makes it."""
    environment = _CACHE / f"netbox-{VERSION}"
    _CACHE.mkdir(exist_ok=True)
    with (_CACHE / "netbox.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (environment / "complete").exists():
            _install(environment)
            (environment / "complete").touch()
    return environment / "bin"


def _install(environment):
    subprocess.run([_python(), "-m", "venv", "--clear", environment], check=True)
    pip = [environment / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--no-deps", f"netbox=={VERSION}"], check=True)
    [package] = environment.glob("lib/*/site-packages/netbox-*.dist-info")
    needed = [
        requirement.replace("psycopg[c,", "psycopg[binary,")  # It then needs no compiler.
        for requirement in metadata.Distribution.at(package).requires
        if not any(word in requirement for word in _NOT_NEEDED)
    ]
    subprocess.run([*pip, "--no-warn-conflicts", *needed], check=True)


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
        prefix = _CACHE / "python"
        create = ["create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"]
        subprocess.run([micromamba, *create, "python=3.12"], check=False)
        yield prefix / "bin/python"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from sorted(pyenv.glob("versions/3.*/bin/python"))


def _is_new_enough(python):
    probe = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
    return shutil.which(python) and subprocess.run(probe, capture_output=True).returncode == 0
