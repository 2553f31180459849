"""Tests that every back end must pass. They need pytest.

Subclass BackendConformance in a test module, and give it the fixtures `backend` and `servers`.
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.dhcp", f"{__name__}.metadata")

from .dhcp import DhcpConformance  # noqa: E402 (after the line above, or it has no effect)
from .metadata import MetadataConformance  # noqa: E402


class BackendConformance(DhcpConformance, MetadataConformance):
    """`backend` is a new instance whose servers are empty. For `servers`, see `harness.Servers`."""
