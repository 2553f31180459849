"""The base class of the listing commands. It escapes user-supplied text in their output."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from cliff import lister

from .app import ManageCommand
from .output import cell, csv_field, plain, write_records

#: These formats do their own quoting and must keep exact values, so they are not escaped here.
_EXACT_FORMATS = ("json", "yaml")


class ListCommand(ManageCommand, lister.Lister):
    #: Whether a cell of a table may take several lines.
    wraps_cells = False

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Iterable[Any]
    ) -> int:
        form = parsed_args.formatter
        if form == "table" and self.is_too_wide(parsed_args):
            write_records(self.app.stdout, column_names, data, parsed_args.columns)
            return 0
        if form not in _EXACT_FORMATS:
            show = {"table": cell if self.wraps_cells else plain, "csv": csv_field}.get(form, plain)
            data = [[show(value) for value in row] for row in data]
        return super().produce_output(parsed_args, column_names, data)

    def is_too_wide(self, parsed_args: argparse.Namespace) -> bool:
        """Whether each row is shown as a block, in place of a table."""
        return False
