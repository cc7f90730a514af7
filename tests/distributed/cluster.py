"""Several machines on this one: network namespaces, joined by a bridge. Linux only.

All of it lies within namespaces of its own, so it touches no real network, needs no root, and
leaves no process behind.
"""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

HEAD = "10.0.0.254"  # the bridge, where launchers run
_SPACES = "--net", "--mount", "--uts", "--pid"
_SET_UP = f"""
mount -t tmpfs tmpfs /run
hostname head
echo "127.0.0.1 localhost" > /run/hosts
echo "{HEAD} head" >> /run/hosts
mount --bind /run/hosts /etc/hosts
ip link set lo up
ip link add switch address 02:00:00:00:00:01 type bridge
ip address add {HEAD}/24 dev switch
ip link set switch up
number=0
for host in "$@"; do
    number=$((number + 1))
    echo "10.0.0.$number $host" >> /run/hosts
    ip netns add $host
    ip link add to-$host type veth peer name eth0 netns $host
    ip link set to-$host master switch up
    ip -n $host address add 10.0.0.$number/24 dev eth0
    ip -n $host link set eth0 up
    ip -n $host link set lo up
done
echo ready
read _
"""
# It stands for ssh. A host has its own name and shared memory, and what runs there outlives it.
_REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
exec setsid --fork --wait ip netns exec $host unshare --uts --ipc --mount \\
    sh -c "hostname $host && mount -t tmpfs tmpfs /dev/shm && $*"
"""


def is_root():
    return os.geteuid() == 0


class Cluster:
    def __init__(self, first_process, hosts, folder):
        self.hosts, self.folder = hosts, folder
        self.remote_shell = folder / "remote-shell"
        self.remote_shell.write_text(_REMOTE_SHELL)
        self.remote_shell.chmod(0o755)
        spaces = *_SPACES, *["--user", "--preserve-credentials"] * (not is_root())
        self.on_head = ["nsenter", "--target", first_process, *spaces, f"--wd={Path.cwd()}"]

    def run(self, *command):
        """On the head node. Gives what it prints."""
        done = subprocess.run([*self.on_head, *command], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def cut(self, host):
        """Its packets are lost, and neither end is told."""
        self.run("ip", "link", "set", f"to-{host}", "nomaster", "arp", "off")

    def bytes_sent(self, host):
        counter = "/sys/class/net/eth0/statistics/tx_bytes"
        return int(self.run("ip", "netns", "exec", host, "cat", counter))

    def processes(self, host):
        return self.run("ip", "netns", "pids", host).split()


@contextlib.contextmanager
def cluster(hosts, folder):
    """Skips the test where this cannot be had."""
    if missing := [each for each in ("unshare", "nsenter", "ip") if not shutil.which(each)]:
        pytest.skip(f"network namespaces need {' and '.join(missing)}")
    options = "--fork", "--kill-child", "--mount-proc", *["--map-root-user"] * (not is_root())
    with subprocess.Popen(
        ["unshare", *_SPACES, *options, "sh", "-ec", _SET_UP, "sh", *hosts],
        stdin=subprocess.PIPE,  # once it is closed the shell ends, and every process with it
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as sandbox:
        if sandbox.stdout.readline() != "ready\n":
            pytest.skip(f"network namespaces are not allowed here: {sandbox.stderr.read().strip()}")
        shell = Path(f"/proc/{sandbox.pid}/task/{sandbox.pid}/children").read_text().strip()
        yield Cluster(shell, hosts, folder)
