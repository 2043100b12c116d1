"""What the server's process gets of this machine: a share of the CPUs, and few variables."""

import os
from contextlib import suppress
from pathlib import Path

# A list of what may pass, because no list of secrets is ever complete.
_NAMES = frozenset(
    {"HOME", "LANG", "PATH", "PYTHONHOME", "SYSTEMROOT", "TEMP", "TMP", "TMPDIR", "XDG_RUNTIME_DIR"}
)
_PREFIXES = ("CUDA_", "DYLD_", "GGML_", "GOMP_", "HIP_", "HSA_", "LC_", "LD_", "OMP_", "ROC", "VK_")
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
# OpenMP's threads spin for one another at every step. With its default count, one other busy
# process makes generation tens of times slower; with no spinning, an idle machine is slow.
_SPIN = {"GOMP_SPINCOUNT": "300"}
_MAX_THREADS = 16


def environment() -> dict[str, str]:
    return _SPIN | {
        name: value
        for name, value in os.environ.items()
        if (name in _NAMES or name.startswith(_PREFIXES))
        and not any(word in name for word in _SECRET_WORDS)
    }


def cores(system: Path = Path("/")) -> int:
    """The physical cores that this process may use. Two threads on one core gain nothing."""
    if hasattr(os, "sched_getaffinity"):
        topology = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cpus = os.sched_getaffinity(0)
        count = len({_read(system / topology.format(cpu)) or cpu for cpu in cpus})
    else:  # Half leaves out hyper-threads, or Apple's efficiency cores.
        count = (os.cpu_count() or 2) // 2
    return max(1, min(count, _MAX_THREADS, *_quotas(system)))


def _quotas(system: Path) -> list[int]:
    """The CPU limits, in whole CPUs, of this process's control groups and those above them."""
    quotas = []
    for line in _read(system / "proc/self/cgroup").splitlines():
        group = Path(line.split(":", 2)[-1].lstrip("/"))
        for level in (group, *group.parents):
            new, old = system / "sys/fs/cgroup" / level, system / "sys/fs/cgroup/cpu" / level
            old_limit = f"{_read(old / 'cpu.cfs_quota_us')} {_read(old / 'cpu.cfs_period_us')}"
            for limit in (_read(new / "cpu.max"), old_limit):
                with suppress(ValueError):  # No such file, or "max".
                    quota, period = map(int, limit.split())
                    if quota > 0:
                        quotas.append(quota // period)
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
