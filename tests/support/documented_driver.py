"""The driver that the manual builds, installed from outside the source tree."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/writing-a-driver.md"


def install_documented_driver(directory):
    """Writes the page's files to `source`, and returns the folder to put on PYTHONPATH."""
    source, target = directory / "source", directory / "installed"
    source.mkdir()
    for name, code in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        (source / name).write_text(code)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target]
    subprocess.run([*install, source], check=True)
    return target
