"""A private Galera cluster of two nodes, on loopback."""

import contextlib
import getpass
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import sqlalchemy as sa

from tools.lab.processes import Process, free_port
from tools.lab.servers import program, require

_PROVIDER = Path("/usr/lib/galera/libgalera_smm.so")
# As root, the state transfer would run as nobody, who cannot write the data directory.
_USER = getpass.getuser() if os.geteuid() else "mysql"


def _run(url, statement):
    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


class _Node:
    def __init__(self, directory):
        self.data = directory
        self.port, self.group_port, self.transfer_port = free_port(), free_port(), free_port()
        self.url = f"mysql+pymysql://root@127.0.0.1:{self.port}"

    def start(self, peer=None):
        provider_options = (
            f"gmcast.listen_addr=tcp://127.0.0.1:{self.group_port};"
            f"ist.recv_addr=127.0.0.1:{self.transfer_port};gcache.size=16M"
        )
        options = {
            "datadir": self.data,
            "tmpdir": self.data,
            "socket": self.data / "s",
            "user": _USER,
            "bind-address": "127.0.0.1",
            "port": self.port,
            "binlog-format": "ROW",
            "innodb-autoinc-lock-mode": 2,
            "innodb-log-file-size": "8M",
            "wsrep-on": "ON",
            "wsrep-provider": _PROVIDER,
            "wsrep-provider-options": provider_options,
            "wsrep-node-address": f"127.0.0.1:{self.group_port}",
            "wsrep-cluster-address": f"gcomm://127.0.0.1:{peer.group_port}" if peer else "gcomm://",
            "wsrep-sst-method": "rsync",
            "wsrep-sst-receive-address": f"127.0.0.1:{free_port()}",
        }
        command = [program("mariadbd", "mariadb-server"), "--no-defaults"]
        command += [f"--{name}={value}" for name, value in options.items()]
        return Process(command, self.data.with_suffix(".log"))

    def is_synced(self):
        with contextlib.suppress(sa.exc.DBAPIError):
            return _run(self.url, "SHOW STATUS LIKE 'wsrep_local_state_comment'")[0][1] == "Synced"
        return False


@contextlib.contextmanager
def galera_cluster():
    """Yields the URLs of one empty database, through each node."""
    require(_PROVIDER.exists(), "Galera: apt-get install galera-4")
    program("rsync", "rsync")
    install = [program("mariadb-install-db", "mariadb-server"), "--no-defaults", f"--user={_USER}"]
    install += ["--auth-root-authentication-method=normal", "--innodb-log-file-size=8M"]
    with tempfile.TemporaryDirectory() as directory:
        first, second = _Node(Path(directory, "a")), _Node(Path(directory, "b"))
        second.data.mkdir()
        for path in (directory, second.data):
            shutil.chown(path, _USER)
        install += [f"--datadir={first.data}", f"--tmpdir={directory}"]
        subprocess.run(install, check=True, capture_output=True)
        with first.start() as process:
            process.wait_until(first.is_synced)
            _run(first.url, "CREATE DATABASE ipam")
            with second.start(peer=first) as process:
                process.wait_until(second.is_synced)
                yield [f"{node.url}/ipam" for node in (first, second)]
