"""Options that an operator may write in any of several sections."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from oslo_config import cfg

# Quoted, since older oslo.config has no generic Opt.
Option: TypeAlias = "cfg.Opt[Any]"
Options: TypeAlias = "list[cfg.Opt[Any]]"


def also_in(sections: Sequence[str], kind: type[Any], name: str, **arguments: Any) -> Option:
    """An option of the class `kind` that the other `sections` may set too, without a warning."""
    others = [cfg.DeprecatedOpt(name, section) for section in sections]
    option: Option = _without_warning(kind)(name, deprecated_opts=others, **arguments)
    return option


def _without_warning(kind: type[Any]) -> type[Any]:
    """oslo.config knows a second spelling only as deprecated, which `fatal_deprecations` refuses.

    It warns once for each spelling, so ours are marked as if it had already warned of them.
    """

    def read(option: Any, namespace: Any, group: str | None) -> Any:
        namespace._emitted_deprecations.update((o.group, o.name) for o in option.deprecated_opts)
        return kind._get_from_namespace(option, namespace, group)

    return type(kind.__name__, (kind,), {"_get_from_namespace": read})
