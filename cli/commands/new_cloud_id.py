"""The `new-cloud-id` command."""

import argparse
from typing import Any

from ...db import schema
from ...db.cloud_records import CloudRecords
from ...model.cloud_id import CloudId
from ..app import ManageCommand


class NewCloudId(ManageCommand):
    """Make a copy of another cloud's database a cloud of its own, which leaves that one's alone."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        reason = parser.add_mutually_exclusive_group(required=True)
        reason.add_argument(
            "--this-is-a-copy",
            action="store_true",
            help="confirm that all which is stamped so far belongs to the other cloud",
        )
        reason.add_argument(
            "--restore", metavar="ID", help="instead, take back this cloud's earlier id"
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        known = None if parsed_args.restore is None else CloudId.parse(parsed_args.restore)
        schema.require_current(self.database)
        records = CloudRecords(self.database)
        old, new = records.get(), records.replace(known)
        self.app.stdout.write(f"The cloud's id was {old.value}, and is now {new.value}.\n")
