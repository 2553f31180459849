"""A real NetBox with four workers, on a database and a Redis of its own.

Its migrations take minutes, so it starts from a dump of their result: the schema of NetBox, which
is its makers' work under Apache-2.0. To make that again: python -m tools.lab.netbox.server
"""

import contextlib
import functools
import gzip
import json
import os
import re
import secrets
import subprocess
import tempfile
from pathlib import Path

import pynetbox
import requests
import sqlalchemy as sa

from tools.lab.netbox.accounts import add_account, documented_permissions
from tools.lab.netbox.install import VERSION, installed_netbox
from tools.lab.processes import Process, SlowToStop, free_port, is_listening
from tools.lab.servers import empty_database, program

_DATA = Path(__file__).with_name("data")
DUMP = _DATA / f"empty-{VERSION}.sql.gz"


class NetBox:
    #: The most records in a reply. It is small, so that tests reach a second page soon.
    PAGE = 25

    def __init__(self, directory, database_url, redis_port):
        self._directory = directory
        self._bin = installed_netbox()
        self._database = sa.make_url(database_url)
        self._redis_port = redis_port
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = f"nbt_{secrets.token_hex(6)}.{secrets.token_hex(20)}"
        #: A superuser's view.
        self.api = pynetbox.api(self.url, self.token)
        self._environment = {"NETBOX_ROOT": str(directory), "FIRST_TOKEN": self.token}
        (directory / "conf").mkdir()
        (directory / "conf/configuration.py").write_text(
            "".join(f"{name} = {value!r}\n" for name, value in self._settings().items())
        )

    def _settings(self):
        database, redis = self._database, {"HOST": "127.0.0.1", "PORT": self._redis_port}
        return {
            "ALLOWED_HOSTS": ["127.0.0.1", "localhost"],
            "DATABASES": {
                "default": {
                    "NAME": database.database,
                    "USER": database.username,
                    "PASSWORD": database.password or "",
                    "HOST": database.host,
                    "PORT": database.port or "",
                    "CONN_MAX_AGE": 300,
                    "OPTIONS": {"options": "-c synchronous_commit=off"},
                }
            },
            "REDIS": {"tasks": redis | {"DATABASE": 0}, "caching": redis | {"DATABASE": 1}},
            "MAX_PAGE_SIZE": self.PAGE,
            "SECRET_KEY": secrets.token_hex(32),
            "API_TOKEN_PEPPERS": {1: secrets.token_hex(32)},
            # It calls nobody.
            "ISOLATED_DEPLOYMENT": True,
            "CENSUS_REPORTING_ENABLED": False,
            "RELEASE_CHECK_URL": None,
            "COPILOT_ENABLED": False,
        }

    @functools.cached_property
    def least_token(self):
        return add_account(self.api, documented_permissions())

    @contextlib.contextmanager
    def custom_field(self, name, object_types, **attributes):
        """One of the operator's own, for a while."""
        attributes = {"type": "text", "object_types": object_types, **attributes}
        field = self.api.extras.custom_fields.create(name=name, **attributes)
        try:
            yield field
        finally:
            field.delete()

    def page(self, path, **query):
        """What the superuser sees in a browser."""
        with requests.Session() as browser:
            browser.get(f"{self.url}/login/", timeout=60)
            form = {"username": "admin", "password": self.token}
            form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
            browser.post(f"{self.url}/login/", form, timeout=60, allow_redirects=False)
            reply = browser.get(f"{self.url}{path}", params=query, timeout=60)
        assert (reply.status_code, reply.history) == (200, [])
        return reply.text

    def add_addresses(self, count):
        """People's addresses, from 172.16.0.1 on, in the global table. The API would take hours."""
        insert = (
            "INSERT INTO ipam_ipaddress "
            "(address, status, dns_name, description, comments, custom_field_data) "
            "SELECT '172.16.0.0/12'::inet + n, 'active', '', 'Server ' || n, '', '{}' "
            f"FROM generate_series(1, {count:d}) AS n; ANALYZE ipam_ipaddress"
        )
        self.postgresql("psql", "--set=ON_ERROR_STOP=1", input=insert.encode())

    @contextlib.contextmanager
    def configured(self, **parameters):
        """For a while, as an administrator would set them in its web pages."""
        self._revise(parameters)
        try:
            yield
        finally:
            self._revise({})

    def _revise(self, parameters):
        insert = (
            "INSERT INTO core_configrevision (created, comment, data, active) "
            "VALUES (now(), '', :'data', false)"
        )
        self.postgresql("psql", f"--set=data={json.dumps(parameters)}", input=insert.encode())
        _run([program("redis-cli", "redis-tools"), "-p", str(self._redis_port), "flushall"])

    def manage(self, *arguments):
        _run([self._bin / "netbox", *arguments], env=os.environ | self._environment)

    def postgresql(self, name, *arguments, **options):
        url = self._database.set(drivername="postgresql").render_as_string(hide_password=False)
        return _run([program(name, "postgresql"), *arguments, "--dbname", url], **options)

    def serve(self):
        command = [self._bin / "gunicorn", "netbox.wsgi", "--config", _DATA / "gunicorn.conf.py"]
        command += [f"--bind=127.0.0.1:{self.port}", "--no-control-socket"]
        return SlowToStop(command, self._directory / "netbox.log", **self._environment)


def _run(command, **options):
    result = subprocess.run(command, capture_output=True, **options)
    assert result.returncode == 0, result.stderr.decode()[-4000:]
    return result.stdout


@contextlib.contextmanager
def _configured(directory):
    port = free_port()
    redis = [program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", port]
    with (
        empty_database("postgresql") as database_url,
        Process([*redis, "--save", ""], directory / "redis.log") as process,
    ):
        process.wait_until(lambda: is_listening(port))
        yield NetBox(directory, database_url, port)


@contextlib.contextmanager
def netbox_server(directory):
    """Yields it running and empty."""
    dump = Path(os.environ.get("NEUTRON_LSN_TEST_NETBOX_DUMP", DUMP))
    with _configured(directory) as netbox:
        netbox.postgresql("psql", "--set=ON_ERROR_STOP=1", input=gzip.decompress(dump.read_bytes()))
        with netbox.serve() as process:
            process.wait_until(lambda: is_listening(netbox.port))
            yield netbox


def write_dump():
    with tempfile.TemporaryDirectory() as directory, _configured(Path(directory)) as netbox:
        netbox.manage("migrate")
        dump = netbox.postgresql("pg_dump", "--no-owner", "--no-privileges")
    portable = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)  # An older psql stops at these.
    DUMP.write_bytes(gzip.compress(portable, mtime=0))


if __name__ == "__main__":
    write_dump()
