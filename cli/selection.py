"""Narrowing "all networks" by project and by physical network."""

import argparse
from typing import Any

from .app import ManageCommand
from .neutron_api import ApiError, NetworkRef, NeutronApi

_PHYSICAL_NETWORK = "provider:physical_network"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project",
        action="append",
        default=[],
        help="of all networks, only this project's; an id or a name; may be repeated",
    )
    parser.add_argument(
        "--physical-network",
        action="append",
        default=[],
        metavar="NAME",
        help="of all networks, only those with a segment on this one; may be repeated",
    )


def refuse(command: ManageCommand, arguments: argparse.Namespace, beside: str) -> None:
    """Exits if these flags are given, since they would be ignored."""
    if arguments.project or arguments.physical_network:
        parser = command.get_parser(f"{command.app.NAME} {command.cmd_name}")
        parser.error(f"--project and --physical-network do not go with {beside}")


def reports(
    command: ManageCommand, api: NeutronApi, arguments: argparse.Namespace
) -> list[tuple[NetworkRef, dict[str, Any]]]:
    """The chosen networks, in the order of their names."""
    filters = {
        "project_id": [_project_id(api, each) for each in arguments.project],
        _PHYSICAL_NETWORK: [_physical_network(api, each) for each in arguments.physical_network],
    }
    found = command.progress(api.reports(**{key: each for key, each in filters.items() if each}))
    return sorted(found, key=lambda pair: (pair[0].name, pair[0].id))


def _project_id(api: NeutronApi, id_or_name: str) -> str:
    if _has_networks(api, "project_id", id_or_name):
        return id_or_name
    if project_id := id_or_name and api.project_id(id_or_name):
        return project_id
    raise ApiError(f"no project has the id or name {id_or_name!r}", 404)


def _physical_network(api: NeutronApi, name: str) -> str:
    """A misspelt one must not pass for a batch that is done."""
    if not _has_networks(api, _PHYSICAL_NETWORK, name):
        raise ApiError(f"no network is on the physical network {name!r}", 404)
    return name


def _has_networks(api: NeutronApi, field: str, value: str) -> bool:
    # An empty filter would match every network.
    if value and api.get("/networks", fields="id", limit=1, **{field: value})["networks"]:
        return True
    api.require_access()
    return False
