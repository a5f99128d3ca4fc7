"""Postgres refuses to run as root, so root runs it as another account."""

import os
import pwd
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from transcoder.domain.errors import SetupError

# uvloop's subprocesses take no `user=`, and fail if a `preexec_fn` changes the user.
_SETUID_SCRIPT = """\
import os, sys
uid, gid, *command = sys.argv[1:]
try:
    if set(os.getgroups()) - {int(gid)}:
        os.setgroups([])
    os.setgid(int(gid))
    os.setuid(int(uid))
    os.execv(command[0], command)
except OSError as error:
    sys.exit(f"error: user {uid} cannot run {command[0]}: {error.strerror}")
"""


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    def launcher(self) -> list[str]:
        """The start of a command line that runs the rest as this account."""
        return [sys.executable, "-I", "-S", "-c", _SETUID_SCRIPT, str(self.uid), str(self.gid)]

    def chown_tree(self, tree: Path) -> None:
        """Own all under a directory. The top goes last, so its owner shows that this finished."""
        for _, folders, files, parent in os.fwalk(tree, topdown=False):
            for name in (*folders, *files):
                os.chown(name, self.uid, self.gid, dir_fd=parent, follow_symlinks=False)
        os.chown(tree, self.uid, self.gid, follow_symlinks=False)


def unprivileged_account(preferred_uid: int = 0) -> Account | None:
    """None when we are not root, and so need no other account."""
    if os.geteuid() != 0:
        return None
    if preferred_uid != 0:
        with suppress(KeyError):
            return _account(pwd.getpwuid(preferred_uid))
    for name in ("transcoder", "postgres", "nobody"):
        with suppress(KeyError):
            return _account(pwd.getpwnam(name))
    raise SetupError(
        "Postgres cannot run as root and this machine has no account to run it as: "
        "add one named transcoder, or start as an ordinary user."
    )


def _account(entry: pwd.struct_passwd) -> Account:
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid)
