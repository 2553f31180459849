"""Linux network namespaces, through iproute2."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_CLONE_NEWNET = 0x40000000


def program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))


def ip(*arguments: str) -> None:
    result = subprocess.run([program("ip") or "ip", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise OSError(f"ip {' '.join(arguments)}: {result.stderr.strip()}")


def bring_up_silently(device: str, *namespace: str) -> None:
    """Bring a device up without an IPv6 link-local address, so the host stays off the link."""
    if Path("/proc/sys/net/ipv6").exists():
        ip(*namespace, "link", "set", device, "addrgenmode", "none")
    ip(*namespace, "link", "set", device, "up")


def call_in(namespace: str, function: Callable[[], T]) -> T:
    """Call the function in a namespace, on a thread that ends with it. Its sockets stay there."""

    def enter_and_call() -> T:
        with Path("/run/netns", namespace).open() as handle:
            if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), f"cannot enter namespace {namespace}")
        return function()

    with ThreadPoolExecutor(1) as disposable_thread:
        return disposable_thread.submit(enter_and_call).result()
