"""The examples that the manual builds, installed from outside the source tree."""

import re
import textwrap

from tools import CLONE
from tools.lab.processes import uv

DOCS = CLONE / "docs"


def blocks(page, heading, language="sh"):
    """The code under a heading, up to the next one."""
    section = (DOCS / page).read_text().partition(f"# {heading}\n")[2].partition("\n##")[0]
    found = re.findall(rf"```{language}\n(.*?)^ *```", section, re.M | re.S)
    return list(map(textwrap.dedent, found))


def install_documented(page, directory):
    """Writes the page's files to `source`, and returns the folder to put on PYTHONPATH."""
    source, target = directory / "source", directory / "installed"
    source.mkdir()
    text = (DOCS / page).read_text()
    for name, code in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", text, re.M | re.S):
        (source / name).write_text(code)
    uv("pip", "install", "--no-deps", "--target", target, source)
    return target
