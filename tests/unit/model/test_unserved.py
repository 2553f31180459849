"""What an `Unserved` is about, whether a back end gives ids or only a subject."""

import pytest

from neutron_lsn.model.lsn import Scope, Unserved
from neutron_lsn.model.resources import Port, Subnet

PORT = Port("p1", "n", "fa:16:3e:00:00:01")
SUBNET, OTHER = Subnet("s1", "n", "192.0.2.0/24"), Subnet("s2", "n", "198.51.100.0/24")


@pytest.mark.parametrize(
    ("made", "subject", "scope", "concerns"),
    [
        (Unserved.of_network("why"), "whole network", Scope.NETWORK, True),
        (Unserved.of_subnet(SUBNET, "why"), "subnet 192.0.2.0/24", Scope.SUBNET, True),
        (Unserved.of_subnet(OTHER, "why"), "subnet 198.51.100.0/24", Scope.SUBNET, False),
        (Unserved.of_port("p1", "why"), "port p1", Scope.PORT, True),
        (Unserved.of_port("p11", "why"), "port p11", Scope.PORT, False),
    ],
)
def test_a_subject_alone_means_the_same(made, subject, scope, concerns):
    for each in (made, Unserved(subject, "why")):
        assert (str(each), each.scope) == (f"{subject}: why", scope)
        assert each.concerns(PORT, [SUBNET]) is concerns


def test_any_other_subject_concerns_no_port():
    assert not Unserved("server 2", "why").concerns(PORT, [SUBNET])
