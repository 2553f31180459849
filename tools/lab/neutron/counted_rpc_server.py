"""Runs neutron-rpc-server, and appends a line to `counts` for each call and SQL statement.

A line is "call METHOD" or "statement METHOD". Whatever goes to the database is a statement, also
a COMMIT, a ROLLBACK, and the SELECT with which oslo.db tests a connection. Heartbeats go by the
clock, and are left out.
"""

import os
import sys
import threading

from neutron.cmd.server import main_rpc
from oslo_messaging.rpc.dispatcher import RPCDispatcher
from pymysql.connections import Connection


def main():
    counts = os.open("counts", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    handling = threading.local()
    dispatch, execute = RPCDispatcher.dispatch, Connection._execute_command

    def note(kind):
        if (method := getattr(handling, "method", "none")) != "report_state":
            os.write(counts, f"{kind} {method}\n".encode())

    def counted_dispatch(dispatcher, incoming):
        handling.method = incoming.message["method"]
        note("call")
        return dispatch(dispatcher, incoming)

    def counted_execute(connection, *command):
        note("statement")
        return execute(connection, *command)

    RPCDispatcher.dispatch, Connection._execute_command = counted_dispatch, counted_execute
    return main_rpc()


if __name__ == "__main__":
    sys.exit(main())
