"""What the server's process gets of this machine: a share of the CPUs, and few variables."""

import os
from pathlib import Path

# A list of what may pass, because no list of secrets is ever complete.
_NAMES = frozenset(
    {"HOME", "LANG", "PATH", "PYTHONHOME", "SYSTEMROOT", "TEMP", "TMP", "TMPDIR", "XDG_RUNTIME_DIR"}
)
_PREFIXES = ("CUDA_", "DYLD_", "GGML_", "GOMP_", "HIP_", "HSA_", "LC_", "LD_", "OMP_", "ROC", "VK_")
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")


def environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if (name in _NAMES or name.startswith(_PREFIXES))
        and not any(word in name for word in _SECRET_WORDS)
    }


def threads() -> int:
    return 2
