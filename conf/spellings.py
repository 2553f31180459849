"""Options that an operator may write in any of several sections."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from oslo_config import cfg

# Quoted, since older oslo.config has no generic Opt.
Option: TypeAlias = "cfg.Opt[Any]"
Options: TypeAlias = "list[cfg.Opt[Any]]"
#: Options by section, where None is [DEFAULT].
Groups: TypeAlias = "Sequence[tuple[str | None, Sequence[cfg.Opt[Any]]]]"


def also_in(sections: Sequence[str], kind: type[Any], name: str, **arguments: Any) -> Option:
    """An option of the class `kind` that the other `sections` may set too, without a warning."""
    others = [cfg.DeprecatedOpt(name, section) for section in sections]
    option: Option = type(kind.__name__, (_AlsoIn, kind), {})(
        name, deprecated_opts=others, **arguments
    )
    return option


def variable_name(section: str, name: str) -> str:
    """The environment variable from which oslo.config reads an option."""
    return f"OS_{section}__{name}".upper()


def other_sections(option: Option) -> list[str]:
    """Those that `also_in` was given. Their environment variables set the option too."""
    return [str(old.group) for old in option.deprecated_opts if isinstance(option, _AlsoIn)]


class _AlsoIn:
    """Makes an option's deprecated spellings as good as its own."""

    def _get_from_namespace(self: Any, namespace: Any, group: str | None) -> Any:
        for section in other_sections(self):
            if (variable := variable_name(section, self.name)) in os.environ:
                return os.environ[variable], cfg.LocationInfo(cfg.Locations.environment, variable)
            # oslo.config warns once of each spelling, and under `fatal_deprecations` refuses it.
            namespace._emitted_deprecations.add((section, self.name))
        return super()._get_from_namespace(namespace, group)  # type: ignore[misc]
