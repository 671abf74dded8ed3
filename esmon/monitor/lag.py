"""How long a job's writes may stay hidden from this host."""

import os
from pathlib import Path

from esmon.control.messages import Card

LOCAL_LAG, NETWORK_LAG = 2.0, 90.0  # seconds; NFS caches for a minute
MISSED_BEATS = 5
_LOCAL = {"apfs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "hfs", "overlay", "tmpfs", "xfs", "zfs"}
_local_devices: dict[int, bool] = {}


def longest_pause(path: Path, card: Card | None) -> float:
    """How long a living job may seem, from here, to leave its card untouched."""
    is_near = (card and card.host == os.uname().nodename) or _is_local(path)
    beat = card.heartbeat_seconds if card else None
    return (LOCAL_LAG if is_near else NETWORK_LAG) + MISSED_BEATS * max(0, beat or 0)


def _is_local(path: Path) -> bool:
    try:
        device = os.stat(path).st_dev
    except OSError:
        return False
    if device not in _local_devices:
        import psutil

        kinds = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
        real = path.resolve()
        places = map(str, (real, *real.parents))
        _local_devices[device] = next((kinds[place] for place in places if place in kinds), None) in _LOCAL
    return _local_devices[device]
