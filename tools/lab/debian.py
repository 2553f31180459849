"""Programs of other Debian suites, unpacked under .cache."""

import subprocess

from tools.lab.cache import cached
from tools.lab.servers import require

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def command(root, name):
    """The program needs its suite's C library, and so starts through that one's loader."""
    [libc] = (*root.glob("lib/*-linux-gnu/libc.so.6"), *root.glob("usr/lib/*-linux-gnu/libc.so.6"))
    [loader] = libc.parent.glob("ld-linux-*.so.*")
    libraries = f"{libc.parent}:{root}/usr/lib/{libc.parent.name}"
    [program] = root.glob(f"usr/*bin/{name}")
    return [loader, "--library-path", libraries, program]


def mirror():
    uris = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    return next((uri for uri in uris.split() if uri.endswith("/debian/")), None)


def unpacked(name, suites, packages, remedy):
    def fill(folder):
        problem = _unpack(folder, suites, packages)
        require(problem is None, f"{remedy} ({problem})")

    return cached(name, fill) / "root"


def _unpack(folder, suites, packages):
    """Nothing is installed, so no service starts. Returns the problem, if there is one."""
    try:
        if (uri := mirror()) is None:
            return "apt knows no Debian mirror"
        for name in ("lists/partial", "cache/archives/partial"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        lines = (f"deb [signed-by={_KEYRING}] {uri} {suite} main\n" for suite in suites)
        (folder / "sources.list").write_text("".join(lines))
        places = {
            "State": folder,
            "State::status": folder / "status",
            "Cache": folder / "cache",
            "Etc::sourcelist": folder / "sources.list",
            "Etc::sourceparts": "-",
        }
        apt = ["apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items())]
        run(*apt, "update")
        run(*apt, "install", "-dy", "--no-install-recommends", *packages)
        for package in folder.glob("cache/archives/*.deb"):
            run("dpkg-deb", "-x", package, folder / "root")
    except OSError as error:
        return str(error)
    except subprocess.CalledProcessError as error:
        return error.stderr.strip()
    return None


def run(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
