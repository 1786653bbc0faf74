"""Chooses between a private Ray on this machine and a running cluster."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass

import psutil

from gaitbench.errors import UserError
from gaitbench.runtime import ray_patches

CONNECT_TIMEOUT_S = 5
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
HTTP2_SETTINGS_TYPE = b"\x04"


@dataclass(frozen=True, kw_only=True)
class ClusterAddress:
    """A cluster to join."""

    value: str
    """`auto` or HOST:PORT."""
    source: str
    """What named it, for messages."""

    def make_error(self, cause: object) -> UserError:
        return UserError(
            f"{self.source} is no Ray cluster that can be joined: {str(cause).rstrip('.')}."
            " To use this machine alone, pass --address local."
        )


def _list_raylet_addresses(*, is_own_only: bool) -> list[str]:
    """Return the head's address for each Ray node that runs on this machine."""
    addresses = []
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if process.info["name"] == "raylet" and (not is_own_only or process.uids().real == os.getuid()):
                addresses += [word.partition("=")[2] for word in process.cmdline() if word.startswith("--gcs-address=")]
    return addresses


def find_running_cluster(*, is_own_only: bool) -> str | None:
    """Return the address of the cluster that `ray start` last joined on this machine, if its node still runs.

    Args:
        is_own_only: Ignore a node of another account, which would receive this user's recordings.
    """
    address = ray_patches.read_current_cluster_address()
    return address if address and address in _list_raylet_addresses(is_own_only=is_own_only) else None


def choose_cluster(option: str | None) -> ClusterAddress | None:
    """Return the cluster that `--address`, RAY_ADDRESS or a running node names, or None for a private Ray."""
    variable = os.environ.get("RAY_ADDRESS", "").strip()  # Ray sets it for a submitted job.
    if option and not (option == "auto" and variable not in ("", "local")):
        value, source = option, f"--address {option}"
    elif variable:
        value, source = variable, f"RAY_ADDRESS={variable}"
    else:
        value = find_running_cluster(is_own_only=True) or "local"
        source = f"{value}, which this machine is a node of,"
    return None if value == "local" else ClusterAddress(value=value, source=source)


def resolve_head(address: ClusterAddress) -> str:
    """Return HOST:PORT of a head that responds, or raise UserError. Ray itself would retry for minutes."""
    value = address.value
    if value == "auto":  # A cluster with its own --temp-dir leaves no address in the default one.
        value = find_running_cluster(is_own_only=False) or next(iter(_list_raylet_addresses(is_own_only=True)), "")
        if not value:
            raise address.make_error("no Ray node runs on this machine")
    host, _, port = value.rpartition(":")
    if "://" in value or not host or not port.isdecimal():
        raise address.make_error("it must be auto or the head's host:port, whose port is usually 6379")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_S) as connection:
            connection.sendall(HTTP2_PREFACE)
            frame_header = connection.recv(9)
    except (OSError, OverflowError, UnicodeError) as error:
        raise address.make_error(error) from error
    if frame_header[3:4] != HTTP2_SETTINGS_TYPE:  # A gRPC server's first frame.
        raise address.make_error(f"port {port} belongs to another service")
    return value
