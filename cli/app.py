"""What all subcommands share."""

import argparse
import functools
import logging
import sys
from collections.abc import Collection, Iterable
from importlib import metadata
from typing import Any, TypeVar

import tqdm
from cliff import app, command, commandmanager
from oslo_config import cfg

from ..agent.startup import naming_the_option
from ..conf.loading import PROJECT, load

T = TypeVar("T")

PROGRAM = "neutron-nsx-manage"
_WRONG_USAGE = 2


class ManageApp(app.App):
    NAME = PROGRAM
    LOG = logging.getLogger(PROGRAM)

    def __init__(self) -> None:
        super().__init__(
            description="Manage neutron-lsn: its database, its IPAM records and its LSNs.",
            version=metadata.version(PROJECT),
            command_manager=commandmanager.CommandManager(
                "neutron_lsn.commands", convert_underscores=False
            ),
            deferred_help=True,
        )

    def build_option_parser(
        self, description: str | None, version: str | None, argparse_kwargs: Any = None
    ) -> Any:
        parser = super().build_option_parser(description, version, argparse_kwargs)
        parser.add_argument(
            "--config-file",
            action="append",
            default=[],
            metavar="FILE",
            help=f"may be repeated; later files win (default: /etc/{PROJECT}/{PROJECT}.conf)",
        )
        parser.add_argument(
            "--os-cloud", metavar="NAME", help="the entry of clouds.yaml, for the net-* commands"
        )
        return parser

    @functools.cached_property
    def conf(self) -> cfg.ConfigOpts:
        return load([f"--config-file={name}" for name in self.options.config_file], PROGRAM)

    def configure_logging(self) -> None:
        super().configure_logging()
        # What the agent and the libraries log is for -v; a command says what matters itself.
        verbose = self.options.verbose_level > 1
        logging.getLogger().setLevel(logging.INFO if verbose else logging.ERROR)
        self.LOG.setLevel(logging.INFO)

    def interact(self) -> None:
        self.parser.print_usage(sys.stderr)
        self.parser.exit(_WRONG_USAGE, f"{PROGRAM}: name a command; --help lists them\n")


class ManageCommand(command.Command):
    app: ManageApp

    #: Set by a command that shows its result, and must exit 1 all the same.
    failed = False

    def run(self, parsed_args: argparse.Namespace) -> int:
        with naming_the_option():
            return super().run(parsed_args) or int(self.failed)

    def progress(self, networks: Collection[T]) -> Iterable[T]:
        stream = self.app.stderr
        interval = 0.1 if stream.isatty() else 10
        return tqdm.tqdm(networks, unit="network", file=stream, mininterval=interval)
