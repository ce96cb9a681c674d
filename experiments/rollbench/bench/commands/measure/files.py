"""Keeps a measured command from changing the user's files.

Where the kernel allows it, the command sees the working folder through an overlay file system, so
its writes go to a temporary folder. Other changes are undone after the run, from the backups that
inside/journal.py makes.
"""

import ctypes
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from rollbench.bench.commands.measure.inside.journal import JOURNAL

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_REC, _MS_SLAVE = 0x4000, 0x80000


def can_overlay(working: Path, scratch: Path) -> bool:
    """Return whether an overlay file system can be mounted over the working folder.

    The mount is tried in a child process, because a failed attempt cannot be undone.
    """
    mounts = [Path(each.mountpoint) for each in psutil.disk_partitions(all=True)]
    if any(working in each.parents for each in [scratch, *mounts]):
        return False  # An overlay would hide the mount or scratch folder that lies beneath it.
    if not (child := os.fork()):
        try:
            overlay(working, scratch / "trial")
        except BaseException:
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def overlay(working: Path, scratch: Path) -> None:
    """Mount an overlay on `working`, so that this process and its children write to `scratch`."""
    upper, work = scratch / "upper", scratch / "work"
    upper.mkdir(parents=True)
    work.mkdir()
    shutil.copymode(working, upper)
    user, group = os.geteuid(), os.getegid()
    _call_libc("unshare", _CLONE_NEWNS | (_CLONE_NEWUSER if user else 0))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _call_libc("mount", None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None)
    os.chdir(working)  # A relative path needs no escaping in the mount options.
    options = f"lowerdir=.,upperdir={upper},workdir={work}"
    options += ",userxattr" if user else ",redirect_dir=on"
    target = os.fsencode(working)
    _call_libc("mount", b"overlay", target, b"overlay", ctypes.c_ulong(0), os.fsencode(options))
    os.chdir(working)


def _call_libc(function: str, *args: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*args):
        raise OSError(ctypes.get_errno(), f"the system call {function} failed")


def restore(folder: Path) -> None:
    """Undo a measured command's changes to the user's files, once all its processes are dead."""
    entries = {
        Path(os.fsdecode(name)): record.with_name("before")
        for record in folder.glob(f"{JOURNAL}/*/path")
        if (name := record.read_bytes())
    }
    for path in sorted(entries, reverse=True):  # A folder comes after its contents.
        if not os.path.lexists(entries[path]):
            with suppress(OSError):  # A new folder stays if another program has put a file in it.
                path.rmdir() if _is_folder(path) else path.unlink()
    for path in sorted(entries):
        if os.path.lexists(before := entries[path]):
            try:
                _restore_path(before, path)
            except OSError as error:
                kept = before.rename(Path(tempfile.mkdtemp(dir=folder.parent), path.name))
                message = (
                    f"The measured command changed {path}, and rollbench could not restore it: "
                    f"{error}. Restore it yourself from the backup at {kept}."
                )
                print(message, file=sys.stderr)
    shutil.rmtree(folder / JOURNAL, ignore_errors=True)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _restore_path(before: Path, path: Path) -> None:
    if not before.is_symlink() and before.is_file() and path.is_file() and not path.is_symlink():
        # Writing in place keeps the file's owner and its hard links.
        with suppress(PermissionError):
            shutil.copy2(before, path)
            return
    if not _is_folder(path):
        path.unlink(missing_ok=True)
    if not _is_folder(before):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(before, path, follow_symlinks=False)
    elif not path.exists():
        path.mkdir(parents=True)
        shutil.copymode(before, path)
