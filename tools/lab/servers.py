"""A virtual host and databases of our own, on the servers that run on this machine."""

import contextlib
import os
import shutil
import subprocess
import uuid

import kombu
import pytest
import sqlalchemy as sa

#: Accounts that may create databases.
ADMIN_URLS = {
    "mariadb": os.environ.get(
        "NEUTRON_LSN_TEST_MARIADB", "mysql+pymysql://root@127.0.0.1:3306/mysql"
    ),
    "postgresql": os.environ.get(
        "NEUTRON_LSN_TEST_POSTGRESQL", "postgresql+psycopg://postgres@127.0.0.1:5432/postgres"
    ),
}
# What rabbitmqctl's add_vhost, add_user and other commands call.
_ADD_VIRTUAL_HOST = """
    ok = rabbit_vhost:add(N, By),
    ok = rabbit_auth_backend_internal:add_user(N, <<"broker-hunter2">>, By),
    ok = rabbit_auth_backend_internal:set_permissions(N, N, <<".*">>, <<".*">>, <<".*">>, By)"""
_DELETE_VIRTUAL_HOST = """
    ok = rabbit_vhost:delete(N, By),
    ok = rabbit_auth_backend_internal:delete_user(N, By)"""


def require(condition, remedy):
    """Skip for want of something, except in CI, where everything must be there."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {remedy}")


def program(name, package):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    require(found, f"{name}: apt-get install {package}")
    return found


def unique_name():
    return f"neutron_lsn_test_{uuid.uuid4().hex[:12]}"


@contextlib.contextmanager
def virtual_host():
    """Yields a transport URL. Its user's password is `broker-hunter2`."""
    name = unique_name()
    problem = _in_the_broker(name, _ADD_VIRTUAL_HOST)
    require(problem is None, f"RabbitMQ on 127.0.0.1:5672: start it, and be root ({problem})")
    try:
        yield f"rabbit://{name}:broker-hunter2@127.0.0.1:5672/{name}"
    finally:
        problem = _in_the_broker(name, _DELETE_VIRTUAL_HOST)
        assert problem is None, problem


def _in_the_broker(name, calls):
    """As `rabbitmqctl eval`, which takes a hundred times the CPU. Returns the problem, if any."""
    result = subprocess.run(
        [program("erl_call", "rabbitmq-server"), "-sname", "rabbit", "-h", unique_name(), "-e"],
        input=f'N = <<"{name}">>, By = <<"tests">>, {calls}.\n',
        env={"HOME": "/var/lib/rabbitmq"},  # Erlang's cookie is there.
        capture_output=True,
        text=True,
    )
    return None if result.stdout == "{ok, ok}" else result.stdout + result.stderr


@contextlib.contextmanager
def empty_database(kind):
    """Yields its URL."""
    admin, name = sa.create_engine(ADMIN_URLS[kind], isolation_level="AUTOCOMMIT"), unique_name()
    problem = None
    try:
        with admin.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
    except sa.exc.DBAPIError as error:
        problem = error.orig
    require(
        problem is None,
        f"a {kind} server: install one, and put the URL of an account that may create "
        f"databases in NEUTRON_LSN_TEST_{kind.upper()} ({problem})",
    )
    try:
        yield admin.url.set(database=name).render_as_string(hide_password=False)
    finally:
        with admin.connect() as connection:
            force = " WITH (FORCE)" if kind == "postgresql" else ""
            connection.exec_driver_sql(f"DROP DATABASE {name}{force}")
        admin.dispose()


def broker(transport_url):
    return kombu.Connection(transport_url.replace("rabbit://", "amqp://"))


def purge_queues(transport_url, *names):
    """Lose the messages that wait for an agent."""
    with broker(transport_url) as connection:
        for name in names:
            connection.default_channel.queue_purge(name)
