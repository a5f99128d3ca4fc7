"""The seccomp filter: it refuses the system calls that reach past Landlock.

Sockets, signals and truncation are among them, since older kernels' Landlock does not cover them.
"""

import errno
import os
import socket
from contextlib import suppress
from functools import cache

from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag, bpf
from seccompy.notify import Listener

from transcoder.concurrency.sandbox.policy import SIGNAL_ABI, TCP_ABI
from transcoder.domain.errors import SetupError

_REFUSED = (
    # Other processes.
    *("ptrace", "process_vm_readv", "process_vm_writev", "process_madvise", "pidfd_getfd", "kcmp"),
    # Landlock leaves a file's metadata open to change, and a folder open to being watched.
    *("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat"),
    *("setxattr", "fsetxattr", "lsetxattr", "setxattrat", "file_setattr", "truncate"),
    *("removexattr", "fremovexattr", "lremovexattr", "removexattrat"),
    *("utime", "utimes", "futimesat", "inotify_add_watch", "fanotify_init", "open_by_handle_at"),
    # What all processes of a user share.
    *("add_key", "keyctl", "request_key", "mq_open", "mq_unlink"),
    *("msgget", "msgsnd", "msgrcv", "msgctl"),
    # Parts of the kernel that no decoder needs.
    *("bpf", "perf_event_open", "userfaultfd", "unshare", "setns", "syslog"),
)
# A filter cannot see what these are asked to do. Libraries fall back to the older calls.
_ABSENT = ("io_uring_setup", "openat2", "clone3")
# CUDA listens on a socket of its own, and Intel's driver uses System V memory.
_ONLY_FOR_GPUS = (
    *("bind", "listen", "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl"),
)
_SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal")

_SET_OWNER = {"fcntl": (8, 15), "ioctl": (0x8901, 0x8902)}  # They choose who gets SIGIO.
_CLONE_NEWUSER = 0x10000000
_MSG_FASTOPEN = 0x20000000  # It connects without `connect`.
_SOCKET_TYPE = 0xF
_SOCKADDR_IN_BYTES = 16
_X32 = 0x40000000


class _Compiled(Filter):
    """A `Filter` can be loaded only once, and compiling one takes longer than starting a child."""

    def __init__(self, program: bytes, flags: FilterFlag) -> None:
        super().__init__(flags=flags)
        self._compiled = program

    @property
    def program(self) -> bytes:
        return self._compiled


def restrict_thread(abi: int, *, tcp: bool, gpu: bool) -> Listener | None:
    """Returns a listener if Landlock cannot limit TCP: each `connect` then waits for its answer."""
    flags = FilterFlag.SPEC_ALLOW  # Or Linux before 5.16 turns on mitigations that slow encoding.
    if tcp and abi < TCP_ABI:
        flags |= FilterFlag.NEW_LISTENER
    try:
        return _Compiled(_program(abi, tcp, gpu), flags).load()
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        raise SetupError(
            "The sandbox cannot let FFmpeg read remote storage here, since the container's runtime"
            " holds the one seccomp listener: use Linux 6.7 or later, or local storage."
        ) from error


@cache
def _program(abi: int, tcp: bool, gpu: bool) -> bytes:
    rules = Filter(default=Action.ALLOW)

    def refuse(name: str, *conditions: ArgCmp, error: int = errno.EPERM) -> None:
        with suppress(ValueError):  # ARM lacks the oldest calls.
            rules.errno(name, error, args=conditions)

    def of_type(kind: int) -> ArgCmp:
        return _bits(1, kind, _SOCKET_TYPE)

    # The first rule that matches a call decides.
    if tcp:
        for protocol in (0, socket.IPPROTO_TCP):  # Landlock does not restrict MPTCP or SCTP.
            stream = [_equal(0, socket.AF_INET), of_type(socket.SOCK_STREAM), _equal(2, protocol)]
            rules.allow("socket", args=stream)
        connect = rules.allow if abi >= TCP_ABI else rules.notify
        connect("connect", args=[_equal(2, _SOCKADDR_IN_BYTES)])
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            refuse(name, _bits(flags, _MSG_FASTOPEN))
    if gpu:  # Postgres and Redis have stream sockets, which this kind cannot connect to.
        rules.allow("socket", args=[_equal(0, socket.AF_UNIX), of_type(socket.SOCK_SEQPACKET)])
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):  # A datagram can be sent anywhere.
        rules.allow("socketpair", args=[_equal(0, socket.AF_UNIX), of_type(kind)])
    for name in ("socket", "socketpair", "connect", *_REFUSED, *(() if gpu else _ONLY_FOR_GPUS)):
        refuse(name)
    for name in _ABSENT:
        refuse(name, error=errno.ENOSYS)

    refuse("clone", _bits(0, _CLONE_NEWUSER))
    refuse("prlimit64", ArgCmp(0, CmpOp.NE, 0))  # Of another process.
    refuse("utimensat", ArgCmp(1, CmpOp.NE, 0))  # By path.
    for name, flags in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_ACCMODE):  # Linux truncates even so.
            refuse(name, _bits(flags, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE))
    if abi < SIGNAL_ABI:
        rules.allow("kill", args=[_equal(0, 0)])  # Its own process group.
        for name in _SIGNALS:
            refuse(name)
        for name, commands in _SET_OWNER.items():
            for command in commands:
                refuse(name, _equal(1, command))
    return _refuse_x32() + rules.program


def _refuse_x32() -> bytes:
    """x86-64 has a second number for each call, which seccompy's rules would not match."""
    refusal = bpf.Ret(Action.ERRNO | errno.ENOSYS)
    check: list[bpf.Insn] = [bpf.Load(0), bpf.Jump(bpf.BPF_JGEQ, _X32, None, "rules"), refusal]
    return bpf.assemble(check, {"rules": len(check)})


def _equal(index: int, value: int) -> ArgCmp:
    """Of an `int`, whose upper half the kernel ignores."""
    return _bits(index, value, 0xFFFFFFFF)


def _bits(index: int, value: int, mask: int | None = None) -> ArgCmp:
    return ArgCmp(index, CmpOp.MASKED_EQ, value, mask or value)
