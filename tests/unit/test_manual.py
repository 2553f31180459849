"""The manual's links, and those that lead to it."""

import re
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
