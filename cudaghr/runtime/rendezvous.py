"""Joining the other processes of a run, over a network interface on which they can be reached."""

import os
import socket
from ipaddress import ip_address

import psutil
import torch.distributed as dist

# Optimizers import this. Once there is a group, its default arguments would never let go of it.
import torch.distributed.nn  # noqa: F401

_LOOPBACK = "127.0.0.1"


def join(backend: str) -> None:
    """Gloo would bind to the hostname's address, which many machines map to 127.0.1.1."""
    store, rank, count = next(dist.rendezvous("env://"))
    is_one_machine = os.environ.get("LOCAL_WORLD_SIZE") == str(count)
    master = _LOOPBACK if is_one_machine else _master_address(store, rank, count)
    if name := interface_toward(master):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
    stdout = os.dup(1)
    os.dup2(2, 1)  # PyTorch 2.10's Gloo announces itself on stdout, which would spoil --json.
    try:
        dist.init_process_group(backend, store=store, rank=rank, world_size=count)
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def _master_address(store: dist.Store, rank: int, count: int) -> str:
    """The master may know itself only as the loopback, so it asks how the others know it."""
    found = socket.getaddrinfo(os.environ["MASTER_ADDR"], None)
    store.set(f"gaze/master/{rank}", str(min(found)[4][0]))  # IPv4 sorts first.
    known = (store.get(f"gaze/master/{other}").decode() for other in range(count))
    return next((address for address in known if not ip_address(address).is_loopback), _LOOPBACK)


def interface_toward(address: str) -> str | None:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 1))  # This only looks the route up, and sends nothing.
        own = probe.getsockname()[0]
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, held in interfaces if own in [a.address for a in held]), None)
