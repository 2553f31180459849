"""Running `port-report` as an operator does, with nothing but cloud credentials."""

import json
from typing import NamedTuple

from tools.lab.commands import manage


class PortReport(NamedTuple):
    rows: list
    verdict: str

    @property
    def failing(self):
        return [row for row in self.rows if row["state"] in ("broken", "unknown")]

    def details(self, link):
        return "\n".join(row["detail"] for row in self.rows if row["link"] == link)

    def states(self, link):
        return [row["state"] for row in self.rows if row["link"] == link]

    def assert_first(self, link, detail, remedy, state="broken"):
        first = self.failing[0]
        assert (first["link"], first["state"]) == (link, state), self.rows
        assert detail in first["detail"], first
        assert remedy in first["remedy"], first
        kind = {"broken": "broken link", "unknown": "link that cannot be seen"}[state]
        assert self.verdict.startswith(f"First {kind} ({link}): ")


def as_admin(url, *arguments):
    return manage(*arguments, OS_AUTH_TYPE="none", OS_ENDPOINT=url)


def as_member(url, *arguments):
    return manage(*arguments, OS_AUTH_TYPE="admin_token", OS_TOKEN="member", OS_ENDPOINT=url)


def port_report(url, port, status):
    wanted = port if isinstance(port, str) else port["id"]
    result = as_admin(url, "port-report", wanted, "-f", "json")
    assert result.returncode == status, result.stdout + result.stderr
    report = PortReport(json.loads(result.stdout), result.stderr)
    assert bool(report.failing) == bool(status)
    assert all(row["remedy"] for row in report.failing), report.failing
    return report
