"""Reading the kinds of option that several back ends have."""

import ssl

from oslo_config import cfg

from ...conf.loading import ConfigError


def items(conf: cfg.ConfigOpts, group: str, name: str) -> tuple[str, ...]:
    found = tuple(dict.fromkeys(filter(None, conf[group][name])))
    for item in found:
        if len(item.split()) > 1 or not item.isprintable() or set(item) & set("\"';#\u201c\u201d"):
            problem = "is not one item; put commas between items, with no quotes and no comment"
            raise ConfigError(f"[{group}] {name}: {item.rpartition('@')[2]!r} {problem}")
    return found


def physical_networks(conf: cfg.ConfigOpts, group: str) -> tuple[str, ...]:
    names = items(conf, group, "physical_networks")
    for name in filter(lambda name: ":" in name, names):  # As ML2's options have it.
        problem = f"write {name!r} without a bridge or a range"
        raise ConfigError(f"[{group}] physical_networks: {problem}")
    return names


def tls_context(conf: cfg.ConfigOpts, group: str) -> ssl.SSLContext:
    options, name = conf[group], "ca_file"
    if options.key_file and not options.cert_file:
        raise ConfigError(f"[{group}] key_file: it needs cert_file")
    try:
        context = ssl.create_default_context(cafile=options.ca_file or None)
        name = "cert_file"
        if options.cert_file:  # Without a password, OpenSSL would ask the terminal for one.
            context.load_cert_chain(options.cert_file, options.key_file or None, password="")
    except OSError as error:
        key = " with its key" if name == "cert_file" else ""
        raise ConfigError(f"[{group}] {name}: cannot use {options[name]}{key}: {error}") from None
    return context
