"""A RabbitMQ and a database of our own, on loopback, for tests that stop or configure them."""

import contextlib
import getpass
import os
import shutil
import subprocess
from pathlib import Path

import sqlalchemy as sa

from tools import CLONE
from tools.lab.processes import Process, SlowToStop, free_port, is_listening
from tools.lab.servers import program, require

# The one on the PATH is a wrapper, which switches to the system's user and data.
_RABBITMQ = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
_MYSQL = CLONE / ".cache/mysql-9"


class _Restartable:
    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()


class PrivateBroker(_Restartable):
    """It is stopped by SIGKILL, as if its machine had failed."""

    def __init__(self, directory, more=""):
        require(_RABBITMQ.exists(), "RabbitMQ: apt-get install rabbitmq-server")
        self._directory = directory
        self.port, self._epmd_port = free_port(), free_port()
        self.url = f"rabbit://guest:guest@127.0.0.1:{self.port}/"
        directory.mkdir()
        (directory / "plugins").write_text("[].")
        listener = f"listeners.tcp.1 = 127.0.0.1:{self.port}"
        (directory / "rabbitmq.conf").write_text(f"{listener}\n{more}\n")

    def start(self):
        directory, epmd = self._directory, program("epmd", "erlang-base")
        environment = {
            "HOME": directory,
            "ERL_EPMD_PORT": self._epmd_port,
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": directory / "rabbitmq.conf",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_ENABLED_PLUGINS_FILE": directory / "plugins",
            "RABBITMQ_LOG_BASE": directory,
            "RABBITMQ_MNESIA_BASE": directory,
            "RABBITMQ_NODENAME": "private@localhost",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none "
            "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        with contextlib.ExitStack() as stack:
            names = [epmd, "-address", "127.0.0.1", "-port", self._epmd_port]
            stack.enter_context(SlowToStop(names, directory / "epmd.log")).wait_until(
                lambda: is_listening(self._epmd_port)
            )
            as_text = {name: str(value) for name, value in environment.items()}
            node = SlowToStop([_RABBITMQ], directory / "out.log", **as_text)
            self.process = stack.enter_context(node)
            node.wait_until(lambda: is_listening(self.port))
            self._running = stack.pop_all()

    def stop(self):
        self._running.close()


class PrivateDatabase(_Restartable):
    def __init__(self, directory, *options):
        self._directory, self._port = directory, free_port()
        self.url = f"mysql+pymysql://root@127.0.0.1:{self._port}/test"
        self._options = ["--no-defaults", f"--datadir={directory}", f"--user={getpass.getuser()}"]
        # A server that starts deletes the temporary tables that it finds, whoever owns them.
        (temporary := directory.with_suffix(".tmp")).mkdir(exist_ok=True)
        self._options.append(f"--tmpdir={temporary}")
        self._server = self._install()
        self._options += options

    def _install(self):
        """Makes the data directory, and returns the server's program."""
        self._options.append("--innodb-log-file-size=8M")
        install = [program("mariadb-install-db", "mariadb-server"), *self._options]
        subprocess.run(
            [*install, "--auth-root-authentication-method=normal"], check=True, capture_output=True
        )
        return program("mariadbd", "mariadb-server")

    def run(self, *statements):
        with sa.create_engine(self.url, poolclass=sa.NullPool).begin() as connection:
            for statement in statements:
                connection.execute(sa.text(statement))

    def start(self):
        command = [self._server, *self._options, "--socket=s"]
        command += ["--bind-address=127.0.0.1", f"--port={self._port}"]
        self.process = Process(command, self._directory.with_suffix(".log"))
        self.process.wait_until(self._answers)

    def stop(self):
        self.process.stop()

    def _answers(self):
        with contextlib.suppress(sa.exc.DBAPIError):
            sa.create_engine(self.url, poolclass=sa.NullPool).connect().close()
            return True
        return False


class PrivateMysql(PrivateDatabase):
    """MySQL 9, which Debian lacks."""

    def _install(self):
        server = _MYSQL / "bin/mysqld"
        if not server.exists():
            require(shutil.which("micromamba"), "micromamba, to install MySQL from conda-forge")
            create = ["create", "--yes", "--quiet", "--prefix", _MYSQL, "--channel", "conda-forge"]
            subprocess.run(["micromamba", *create, "mysql-server=9"], check=True)
        initialize = [server, *self._options, "--initialize-insecure"]
        subprocess.run(initialize, check=True, capture_output=True)
        script = self._directory.with_suffix(".sql")
        script.write_text("CREATE DATABASE IF NOT EXISTS test;\n")
        self._options += ["--mysqlx=OFF", f"--init-file={script}"]
        return server
