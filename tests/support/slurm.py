"""A real Slurm with three nodes, on a network of its own."""

import os
import socket

import pytest

from support.environments import write
from support.fake_cuda import without_network

COMMON_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
MpiDefault=none
ReturnToService=2
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
"""

# Rank 0 is looked for under the first node's name, so that is an address.
SLURM_SETTINGS = """
NodeName=127.0.0.1 NodeHostname={host} NodeAddr=127.0.0.1 Port=7001
NodeName=second NodeHostname={host} NodeAddr=127.0.0.1 Port=7002
NodeName=third NodeHostname={host} NodeAddr=127.0.0.1 Port=7003
PartitionName=all Nodes=ALL Default=YES
"""

WITH_SLURM = """
slurmctld -D >/dev/null 2>&1 & daemons=$!
for node in 127.0.0.1 second third; do slurmd -D -N $node >/dev/null 2>&1 & daemons="$daemons $!"; done
timeout 200 "$@"; status=$?
kill -KILL $daemons; exit $status
"""


def private_slurm(tmp_path_factory):
    """The words that run a command while the cluster is up, and the file for SLURM_CONF."""
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root")
    # The daemons' socket paths must be short.
    folder = tmp_path_factory.mktemp("s")
    settings = (COMMON_SETTINGS + SLURM_SETTINGS).format(
        folder=folder, host=socket.gethostname().split(".")[0]
    )
    words = [*without_network("slurmctld", "slurmd", "srun"), "sh", "-c", WITH_SLURM, "sh"]
    return words, write(folder / "slurm.conf", settings)
