"""How much memory is left for a batch."""

from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

# For each version of cgroups: its folder, its limit's file, and its statistic of unevictable use.
_CGROUPS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def free_memory(device: torch.device) -> int:
    """Bytes that this process can still take, within its container's limit."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return min([psutil.virtual_memory().available, *cgroup_headroom()])


def cgroup_headroom(root: Path = Path("/")) -> Iterator[int]:
    """What is left under each limit, from this process's own cgroup up to the top."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        mount, limit_file, used = _CGROUPS[controller]
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / level
            try:
                limit = int((folder / limit_file).read_text())
                use = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield max(0, limit - int(use[used]))
            except (OSError, ValueError, KeyError):
                continue  # No limit at this level: the file is missing, or says "max".
