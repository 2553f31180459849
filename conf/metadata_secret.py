"""The secret with which a back end's proxies sign an instance's id for Nova."""

from collections.abc import Iterator

from oslo_config import cfg

from . import sources

_OPTION = "lsn_metadata", "metadata_shared_secret"


def faults(conf: cfg.ConfigOpts) -> Iterator[str]:
    if not conf.lsn_metadata.metadata_shared_secret:
        yield (
            f"{sources.as_spelled(conf, *_OPTION)} is empty, so Nova either refuses every guest or "
            "lets anyone sign for any; set it and Nova's metadata_proxy_shared_secret to one secret"
        )
