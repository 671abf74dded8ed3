#!/usr/bin/env bash
# Runs the Slurm tests, as root on Debian or Ubuntu: run.sh PYTEST
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! type -P munged slurmctld slurmd sbatch ip >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        munge slurmctld slurmd slurm-client iproute2
fi

# A network of its own, with only a loopback: srun listens on every interface, whatever the configuration.
# Processes of its own too, so that none outlives the tests. Name look-ups need the second address.
exec unshare --net --uts --pid --fork --kill-child --mount-proc sh -ec '
    hostname localhost
    ip link set lo up
    ip addr add 127.0.0.2/8 dev lo
    "$@" tests/slurm/test_cluster.py' sh "$@"
