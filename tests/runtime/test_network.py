"""Real gloo ranks, in network namespaces that reach nothing but each other."""

import shutil
import subprocess
import sys

import pytest

from tests.support.jobs import finish, free_port, start

pytestmark = pytest.mark.slow
RANK = """
from dgl_gahne.errors import GahneError
from dgl_gahne.runtime.ranks import join
try:
    with join("cpu", timeout_seconds=20) as world:
        # One piece of text: both ranks share a pipe, and `print` writes its arguments one by one.
        print(f"met {world.gather(world.rank)}")
except GahneError as error:
    print(error)
"""
# Each host resolves its own name to 127.0.1.1, as Ubuntu does.
TWO_HOSTS = """
set -e
cd "$1"
shift
mount -t tmpfs tmpfs /run
ip netns add first
ip netns add second
ip link add name wire netns first type veth peer name wire netns second
printf '127.0.1.1 first\\n' > first
printf '127.0.1.1 second\\n10.0.0.1 first\\n' > second
rank=0
for host in first second; do
    ip -n $host address add 10.0.0.$((rank + 1))/24 dev wire
    ip -n $host link set lo up
    ip -n $host link set wire up
    RANK=$rank ip netns exec $host unshare --uts sh -c \\
        'hostname $0 && mount --bind $0 /etc/hosts && exec "$@"' $host "$@" &
    rank=1
done
wait
"""


def test_hosts_whose_names_resolve_to_loopback_meet(tmp_path):
    hosts = ["unshare", "-rmn", "sh", "-c", TWO_HOSTS, "sh", tmp_path]
    tried = shutil.which("unshare") and subprocess.run([*hosts, "echo", "up"], capture_output=True)
    if not tried or tried.stdout.count(b"up") < 2:
        pytest.skip("no network namespaces to make two hosts of")
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "first", "MASTER_PORT": "29500"}
    output = finish(start(*hosts, sys.executable, "-c", RANK, GLOO_SOCKET_IFNAME="", **job))
    assert output.count("met [0, 1]") == 2, output


def test_ranks_that_cannot_connect_name_the_interface_setting():
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    first, second = (
        start(sys.executable, "-c", RANK, RANK=rank, GLOO_SOCKET_IFNAME=interface, **job)
        for rank, interface in [("0", "lo"), ("1", "absent0")]
    )
    try:
        output = finish(second)
    finally:
        first.kill()
        first.communicate()
    assert "absent0" in output and "Set GLOO_SOCKET_IFNAME" in output
