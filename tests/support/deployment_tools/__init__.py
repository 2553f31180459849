"""neutron.conf as deployment tools write it. Only the sections that we read are here."""

import configparser
import shutil
from pathlib import Path
from urllib.parse import urlencode

_HERE = Path(__file__).parent
TOOLS = sorted(file.stem for file in _HERE.glob("*.conf"))
HELM_LOGGING = _HERE / "logging.ini"


def settings_of(tool, directory, transport_url, database_url):
    """The text of the file. What it refers to is put into `directory`."""
    for name in ("lock", "log"):
        (directory / name).mkdir(exist_ok=True)
    shutil.copy(HELM_LOGGING, directory / "logging.conf")
    text = (_HERE / f"{tool}.conf").read_text()
    urls = {"transport_url": transport_url, "database_url": database_url}
    return text.format(directory=directory, unique=_unique(transport_url), **urls)


def url_with_queues_of(tool, transport_url):
    """For the test's own clients, which must declare the same kinds of queue."""
    parser = configparser.ConfigParser(default_section="", interpolation=None)
    parser.read(_HERE / f"{tool}.conf")
    rabbit = dict(parser).get("oslo_messaging_rabbit", {})
    query = {name: value for name, value in rabbit.items() if name.startswith("rabbit_")}
    return f"{transport_url}?{urlencode(query)}" if query else transport_url


def remove_queue_counters(transport_url):
    for file in Path("/dev/shm").glob(f"{_unique(transport_url)}_*_qmanager"):
        file.unlink()


def _unique(transport_url):
    """The queue manager's counters are shared by the whole machine."""
    return transport_url.rpartition("/")[2]
