"""Every public name of the last release can still be imported, and takes the same arguments."""

import ast
import importlib.util
import inspect
import subprocess
import sys
import types

import pytest

from neutron_lsn.compat import MOVED
from neutron_lsn.notifiers import nvp
from tests.support import last_release

PACKAGES = ("cli", "conf", "db", "ipam_drivers", "model", "notifiers", "nsx", "rpc", "simulator")
PACKAGES += ("plugin",) if importlib.util.find_spec("neutron") else ()
#: In agent/, only these are public. None stands for all of a module's functions.
OF_THE_AGENT = {
    "agent.core": {"Agent", "AgentSettings"},
    "agent.drift": {"Inspector"},
    "agent.monitoring.health": {"Health"},
    "agent.monitoring.metrics": {"AgentMetrics"},
    "agent.service": {"Service"},
    "agent.settings": None,
    "agent.startup": None,
    "agent.work_queue": {"Backoff", "WorkQueue"},
}


def missing_from(holder, definitions, place):
    for node in definitions:
        targets = getattr(node, "targets", [getattr(node, "target", node)])
        name = getattr(targets[0], "id", getattr(node, "name", "_"))
        if (name.startswith("_") and name != "__init__") or name == "LOG":
            continue
        is_field = isinstance(node, ast.AnnAssign) and name in inspect.get_annotations(holder)
        if not (hasattr(holder, name) or is_field):
            yield f"{place}.{name}"
        elif isinstance(node, ast.ClassDef):
            yield from missing_from(getattr(holder, name), node.body, f"{place}.{name}")
        elif isinstance(node, ast.FunctionDef) and not accepts(holder, name, node.args):
            yield f"the arguments of {place}.{name}"


def accepts(holder, name, old):
    if not callable(function := getattr(holder, name)):  # A property.
        return True
    signature, skip = inspect.signature(function), int(inspect.ismethod(function))
    positional = [each.arg for each in old.posonlyargs + old.args][skip:]
    required = positional[: len(positional) - len(old.defaults)]
    keywords = {each.arg: None for each in old.kwonlyargs}
    try:
        signature.bind(*required, **keywords)
    except TypeError:
        return False
    names = list(signature.parameters)
    return names[: len(positional)] == positional or names == ["args", "kwargs"]  # A decorator's.


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_no_public_name_or_argument_is_lost(tmp_path):
    release, missing, checked = last_release.unpack(tmp_path), [], 0
    for file in sorted(release.rglob("*.py")):
        name = ".".join(file.relative_to(release).with_suffix("").parts).removesuffix(".__init__")
        if (name.startswith(PACKAGES) and ".migrations." not in name) or name in OF_THE_AGENT:
            chosen, body = OF_THE_AGENT.get(name), ast.parse(file.read_text()).body
            public = [node for node in body if not chosen or getattr(node, "name", "") in chosen]
            missing += missing_from(importlib.import_module(f"neutron_lsn.{name}"), public, name)
            checked += 1
    # A sink that has this method still works, as another test shows.
    assert missing == ["notifiers.base.EventSink.doubt"]
    assert checked > 100


@pytest.mark.parametrize("old", [old for old, new in MOVED.items() if ":" in new])
def test_an_old_name_gives_the_new_object_and_a_warning(old):
    if not old.startswith(("agent", *PACKAGES)):
        pytest.skip("this name needs neutron")
    module, _, name = f"neutron_lsn.{old}".rpartition(".")
    new_module, _, new_name = f"neutron_lsn.{MOVED[old]}".partition(":")
    with pytest.warns(DeprecationWarning, match=f"{old} is now {new_module}") as caught:
        found = getattr(importlib.import_module(module), name)
    assert found is getattr(importlib.import_module(new_module), new_name)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "program",
    [
        "from neutron_lsn.model.plan import plan",
        "from neutron_lsn.model.plan import *; plan",
        "from neutron_lsn.model.resources import *; Port, Snapshot",
        "from neutron_lsn.model import gaps; gaps.unserved",
        "import neutron_lsn.agent.work_queue as queue; queue.WorkQueue",
        "from neutron_lsn.cli.menders import Menders; Menders.mend",
    ],
)
def test_each_form_of_import_works_as_a_programs_first(program):
    result = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "DeprecationWarning: neutron_lsn." in result.stderr


def test_a_name_that_never_existed_is_still_an_error():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("neutron_lsn.model.pla")
    with pytest.raises(AttributeError):
        importlib.import_module("neutron_lsn.model.plan").no_such_name  # noqa: B018


def test_a_sink_with_the_old_method_name_hears_of_a_malformed_event():
    heard = []
    sink = types.SimpleNamespace(doubt=heard.extend)
    nvp.DhcpAgentNotifyAPI(sink).notify({}, {"port": {"id": "A"}}, "port.create.end")
    assert heard == ["A"]
