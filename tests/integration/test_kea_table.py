"""The table of tests/dhcp_table on a real Kea. What may differ from dnsmasq is listed here."""

import pytest

from tests.dhcp_table.client_rows import ROWS
from tests.dhcp_table.compare import differences
from tests.dhcp_table.run import transcripts
from tests.dhcp_table.stock import Stock
from tests.support.kea_table import is_documented, kea_server


@pytest.fixture(scope="module")
def from_dnsmasq(tmp_path_factory):
    with Stock(tmp_path_factory.mktemp("stock")) as server:
        return transcripts(server, ROWS)


@pytest.fixture(scope="module")
def from_kea(tmp_path_factory):
    with kea_server(tmp_path_factory.mktemp("kea")) as server:
        return transcripts(server, ROWS)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_kea_gives_what_dnsmasq_gives(row, from_dnsmasq, from_kea):
    found = differences(row, from_dnsmasq, from_kea)
    unexpected = [each for each in found if not is_documented(each)]
    assert not unexpected, "\n".join(map(repr, unexpected))
