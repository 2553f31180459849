"""Fill this environment as a cloud's is filled, then install neutron-lsn as its operator would.

Usage: python -m tests.support.install_beside_neutron neutron26[-today]
It fails if that changes the version of anything that was there.
"""

import json
import subprocess
import sys

#: The day after each release, and its series of neutron-lib. Neutron sets no upper bound on that
#: library, yet 26 and 27 fail at import on today's.
RELEASES = {
    "26": ("2025-04-03", "3.18"),
    "27": ("2025-10-02", "3.21"),
    "28": ("2026-04-02", "3.24"),
    "29": ("2026-10-01", None),
}
#: Neutron imports the first two without always requiring them. waitress stands where uWSGI would.
_BESIDE = ("eventlet", "pyroute2", "PyMySQL", "waitress")


def _run(*arguments):
    return subprocess.run([sys.executable, "-m", *arguments], check=True, stdout=subprocess.PIPE)


def _versions():
    listed = json.loads(_run("pip", "list", "--format=json").stdout)
    return {(each["name"], each["version"]) for each in listed if each["name"] != "neutron-lsn"}


def main(name):
    release, *factors = name.removeprefix("neutron").split("-")
    date, library = RELEASES[release]
    if "today" not in factors:
        limits = [f"--exclude-newer={date}"]
    else:
        limits = [f"neutron-lib=={library}.*"] if library else []
    install = ["uv", "pip", "install", "--quiet", "--upgrade"]
    _run(*install, f"neutron=={release}.*", *_BESIDE, *limits)
    before = _versions()
    _run("pip", "install", "--quiet", "--no-compile", ".[conformance,mysql,netbox,postgresql,test]")
    if changed := before - _versions():
        sys.exit(f"Installing neutron-lsn has replaced {sorted(changed)}")


if __name__ == "__main__":
    main(sys.argv[1])
