"""Confines commands with Landlock and seccomp. It is enforced whole, or refused at the start."""

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shapecall import UsageError

# The first Landlock versions that can deny truncating a file, and TCP.
_ABI_FOR_FILES = 3
_ABI_FOR_TCP = 4


class Sandbox:
    """Commands write only where `Shell` says, and without `network` they cannot use TCP."""

    def __init__(self, *, network: bool = False) -> None:
        import landlockpy

        try:
            version = landlockpy.abi_version()
        except OSError:  # a container's filter may forbid the system call
            version = 0
        if version < (_ABI_FOR_FILES if network else _ABI_FOR_TCP):
            raise UsageError(
                "There is no sandbox here: it needs Linux 6.7 or later with Landlock enabled."
            )
        self.network = network
        self._no_tcp = None if network else _tcp_filter()

    @contextmanager
    def rules(self, *writable: str | os.PathLike[str]) -> Iterator[Callable[[], None]]:
        """Gives the function that confines its caller, for a child process to call."""
        from landlockpy import AccessFS, AccessNet, Ruleset

        content = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
        entries = AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.MAKE_SYM | AccessFS.MAKE_FIFO
        entries |= AccessFS.MAKE_SOCK | AccessFS.REMOVE_FILE | AccessFS.REMOVE_DIR | AccessFS.REFER
        # Allowed nowhere: with a device node of its own, root could write to any disk.
        devices = AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
        tcp = AccessNet.NONE if self.network else AccessNet.CONNECT_TCP | AccessNet.BIND_TCP
        denied = content | entries | devices
        with Ruleset(handled_fs=denied, handled_net=tcp, best_effort=False) as ruleset:
            for folder in writable:
                ruleset.allow_path(folder, content | entries)
            ruleset.allow_path(os.devnull, content)

            def confine() -> None:
                ruleset.restrict()
                if self._no_tcp:
                    self._no_tcp()

            yield confine


def _tcp_filter() -> Callable[[], object]:
    """Landlock judges `connect` and `bind`, which Multipath TCP and Fast Open get round."""
    from seccompy import Action, ArgCmp, CmpOp, Filter

    try:
        rules = Filter(default=Action.ALLOW)
        is_stream = ArgCmp(1, CmpOp.MASKED_EQ, socket.SOCK_STREAM, mask=0xF)
        for family in (socket.AF_INET, socket.AF_INET6):
            in_family = ArgCmp(0, CmpOp.MASKED_EQ, family, mask=0xFFFFFFFF)
            rules.errno("socket", errno.EACCES, args=[in_family, is_stream])
        rules.errno("io_uring_setup", errno.ENOSYS)  # it can make sockets too
    except OSError as error:
        raise UsageError(f"There is no sandbox here: {error}.") from None
    return rules.load
