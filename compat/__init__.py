"""The old names of what has moved since a release. Each still works, with a DeprecationWarning."""

import importlib
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType

#: From an old module or name to its new `module` or `module:name`, all below `neutron_lsn`.
MOVED = {
    "agent.drift": "agent.sync.drift",
    "agent.settings.connection_settings": "nsx.from_config:connection_settings",
    "agent.settings.doubtful_options": "agent.settings:config_warnings",
    "agent.settings.placement": "nsx.from_config:placement",
    "agent.startup.open_lsns": "nsx.from_config:open_lsns",
    "agent.work_queue": "agent.runtime.work_queue",
    "cli.menders.Menders": "agent.repairer:Repairer",
    "ipam_drivers.netbox.provisioning.check": "ipam_drivers.netbox.checks:require_allocation",
    "model.dhcp_options.MTU_OPTION": "nsx.desired:MTU_OPTION",
    "model.dhcp_options.dhcp_options": "nsx.desired:dhcp_options",
    "model.gaps": "nsx.unserved",
    "model.lsn.DhcpConfig": "nsx.state:DhcpConfig",
    "model.lsn.LsnConfig": "nsx.state:LsnConfig",
    "model.lsn.LsnState": "nsx.state:LsnState",
    "model.lsn.METADATA_MAC": "nsx.state:METADATA_MAC",
    "model.lsn.PortState": "nsx.state:PortState",
    "model.plan": "nsx.plan",
    "model.port_index.K": "model.sharded_map:K",
    "model.resources.Snapshot": "model.snapshot:Snapshot",
    "model.serving.lsn_config": "nsx.desired:lsn_config",
    "model.serving.needs_no_host": "agent.ownership.resolvers:is_never_scheduled",
    "model.serving.without_mtu": "nsx.desired:without_mtu",
    "model.sides.Custody": "model.sides:NetworkOwner",
    "plugin.move.LEASE_SECONDS": "plugin.move:HOLD_SECONDS",
    # These are internal, so their methods have changed. The last release's tests import them.
    "agent.lease.Lease": "agent.ownership.fence:WriteFence",
    "agent.picture.Tombstones": "agent.cache.tombstones:Tombstones",
    "agent.pictures.Pictures": "agent.cache.store:NetworkCache",
    "agent.status.MustWait": "backend.errors:RetryLater",
}

_ROOT = "neutron_lsn."


def keep_old_names(module_name: str) -> None:
    """Call this in each module that has lost a name, and each package that has lost a module."""
    if _OldModules not in sys.meta_path:
        sys.meta_path.append(_OldModules)
    module = module_name.removeprefix(_ROOT)

    def look_up(name: str) -> object:
        old, new = f"{module}.{name}", MOVED.get(f"{module}.{name}")
        if name == "__all__":  # For `import *`.
            names = vars(importlib.import_module(_ROOT + MOVED.get(module, module)))
            lost = (key.rpartition(".") for key, target in MOVED.items() if ":" in target)
            return [n for n in names if n[0] != "_"] + [n for at, _, n in lost if at == module]
        if new is None and module in MOVED and not name.startswith("__"):
            new = f"{MOVED[module]}:{name}"
        if new is None:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        new_module, _, new_name = new.partition(":")
        found = importlib.import_module(_ROOT + new_module)
        value = getattr(found, new_name) if new_name else found
        message = f"{_ROOT}{old} is now {_ROOT}{new.replace(':', '.')}"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        return value

    # Not written in the module itself, where mypy would then accept any misspelt name.
    vars(sys.modules[module_name])["__getattr__"] = look_up


class _OldModules:
    """The last of Python's finders. It imports a module that is gone as an empty one."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_old = any(f"{_ROOT}{old}.".startswith(f"{name}.") for old in MOVED)
        return ModuleSpec(name, cls) if is_old else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        keep_old_names(module.__name__)
