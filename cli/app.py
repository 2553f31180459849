"""The cliff application, and the base class of its subcommands."""

import argparse
import contextlib
import functools
import logging
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import Any, TypeVar

import tqdm
from cliff import app, command, commandmanager
from oslo_config import cfg

from ..agent.startup import naming_the_option, open_database
from ..conf.libraries import fit_to_a_command
from ..conf.loading import PROJECT, ConfigError, load, naming_the_file
from ..conf.log_escaping import escape_log_lines
from ..db.database import EngineDatabase

T = TypeVar("T")

PROGRAM = "neutron-nsx-manage"
_WRONG_USAGE = 2


class _ConfigSource(argparse.Action):
    """Keeps files and directories in the order in which they were named, since later ones win."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, option: str | None = None
    ) -> None:
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), value])
        flag = self.dest.replace("_", "-")
        namespace.config_sources = [*namespace.config_sources, f"--{flag}={value}"]


class ManageApp(app.App):
    NAME = PROGRAM
    LOG = logging.getLogger(PROGRAM)

    def __init__(self, conf: cfg.ConfigOpts | None = None) -> None:
        """`conf` is the ConfigOpts to load the configuration into, as for `load`."""
        self._unread_conf = conf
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
            action=_ConfigSource,
            default=[],
            metavar="FILE",
            help=f"may be repeated; later files win (default: /etc/{PROJECT}/{PROJECT}.conf)",
        )
        # These abbreviate --config-file, though they would fit --config-dir too.
        hidden = {"dest": "config_file", "action": _ConfigSource, "help": argparse.SUPPRESS}
        parser.add_argument("--conf", "--config", **hidden)  # type: ignore[arg-type]
        parser.add_argument(
            "--config-dir",
            action=_ConfigSource,
            default=[],
            metavar="DIR",
            help="read its *.conf files in the order of their names; may be repeated",
        )
        parser.add_argument(
            "--os-cloud", metavar="NAME", help="the entry of clouds.yaml, for Neutron's API"
        )
        parser.set_defaults(config_sources=[])
        return parser

    @functools.cached_property
    def conf(self) -> cfg.ConfigOpts:
        conf = load(self.options.config_sources, PROGRAM, self._unread_conf)
        fit_to_a_command(conf)
        return conf

    @contextlib.contextmanager
    def naming_option_and_file(self) -> Iterator[None]:
        try:
            with naming_the_option():
                yield
        except ConfigError:
            if "conf" not in vars(self):  # Loading failed, and that error names the file.
                raise
            with naming_the_file(self.conf):
                raise

    def configure_logging(self) -> None:
        super().configure_logging()
        escape_log_lines()
        # Agent and library logs appear only with -v. Commands report their own results.
        verbose = self.options.verbose_level > 1
        logging.getLogger().setLevel(logging.INFO if verbose else logging.ERROR)
        self.LOG.setLevel(logging.INFO)
        # A driver has no other way to say what its store has refused.
        logging.getLogger("neutron_lsn.ipam_drivers").setLevel(logging.INFO)

    def interact(self) -> None:
        self.parser.print_usage(sys.stderr)
        self.parser.exit(_WRONG_USAGE, f"{PROGRAM}: name a command; --help lists them\n")


class ManageCommand(command.Command):
    app: ManageApp

    #: Set by a command that prints its result but must still exit with status 1.
    failed = False

    def run(self, parsed_args: argparse.Namespace) -> int:
        with contextlib.ExitStack() as self._opened, self.app.naming_option_and_file():
            return super().run(parsed_args) or int(self.failed)

    @functools.cached_property
    def database(self) -> EngineDatabase:
        """Opened at its first use, and closed when the command ends."""
        database = open_database(self.app.conf)
        self._opened.callback(database.close)
        return database

    def progress(self, networks: Iterable[T]) -> Iterable[T]:
        stream = self.app.stderr
        return tqdm.tqdm(networks, unit="network", file=stream, disable=not stream.isatty())
