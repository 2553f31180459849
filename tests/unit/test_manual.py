"""The manual's links, and those that lead to it."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tools import CLONE

PAGES = [CLONE / "README.md", CLONE / "CHANGELOG.md", *sorted((CLONE / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.M)
    return anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CLONE)))
def test_every_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_index_has_every_page():
    assert {page.name for page in PAGES} - {"README.md"} == {
        Path(link).name for link in links(CLONE / "docs/README.md")
    }


def test_each_alert_links_to_its_own_remedy():
    [group] = yaml.safe_load((CLONE / "etc/neutron-lsn-alerts.yml").read_text())["groups"]
    for rule in group["rules"]:
        link = rule["annotations"]["runbook_url"]
        assert link.endswith(rule["alert"].lower())
        assert resolves(CLONE / "README.md", link)
    watched = " ".join(rule["expr"] for rule in group["rules"])
    assert ("_unreported_ports > 0" in watched, "_disabled == 1" in watched) == (True, True)


def test_every_public_name_imports():
    section = prose(CLONE / "docs/architecture.md").partition("## The public Python API")[2]
    names = re.findall(r"`(\w+\.[\w.]+)`", section.partition("\n## ")[0])
    assert len(names) > 30
    if not importlib.util.find_spec("neutron"):
        names = [name for name in names if not name.startswith("plugin.")]
    names = [f"neutron_lsn.{name}" for name in names]
    # In a process of its own, since importing Neutron changes cfg.CONF.
    program = "import pkgutil, sys; list(map(pkgutil.resolve_name, sys.argv[1:]))"
    result = subprocess.run([sys.executable, "-c", program, *names], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
