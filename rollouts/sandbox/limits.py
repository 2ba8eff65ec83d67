"""Locks a worker down as far as the operating system allows."""

import ctypes
import os
import platform
import resource
import signal
import struct
import sys

import psutil

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446

# A machine's audit number, and its numbers for socket, connect, io_uring_setup, execve and execveat.
_REFUSED_CALLS = {
    "x86_64": (0xC000003E, (41, 42, 425, 59, 322)),
    "aarch64": (0xC00000B7, (198, 203, 425, 221, 281)),
}


def lock_down(memory_mb: int) -> tuple[str, ...]:
    """Restricts this process for good, and returns the names of the protections that took hold."""
    protections = ["time"]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    if sys.platform == "linux":
        _limit_memory(memory_mb)
        protections.append("memory")
        _libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if _libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0:
            if _forbid_writes():
                protections.append("no file writes")
            if _forbid_calls():
                protections += ["no network", "no programs"]
    return tuple(protections)


def _libc(name: str, *args: int | bytes) -> int:
    function = getattr(ctypes.CDLL(None), name)
    return function(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args))


def _limit_memory(memory_mb: int) -> None:
    # The allowance comes on top of what the preloaded libraries have mapped, which differs between machines.
    limit = psutil.Process().memory_info().vms + memory_mb * 2**20
    inherited, _ = resource.getrlimit(resource.RLIMIT_AS)
    if inherited != resource.RLIM_INFINITY:
        limit = min(limit, inherited)
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _forbid_writes() -> bool:
    """Landlock: nothing is created, removed, renamed or opened for writing, except the null device."""
    version = _libc("syscall", _LANDLOCK_CREATE_RULESET, 0, 0, 1)
    if version < 1:
        return False
    write, remove_or_make, refer, truncate = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
    handled = write | remove_or_make | (refer if version >= 2 else 0) | (truncate if version >= 3 else 0)
    ruleset = _libc("syscall", _LANDLOCK_CREATE_RULESET, struct.pack("=Q", handled), 8, 0)
    if ruleset < 0:
        return False
    null = os.open(os.devnull, os.O_RDONLY)
    _libc("syscall", _LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", write, null), 0)
    restricted = _libc("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0) == 0
    os.close(null)
    os.close(ruleset)
    return restricted


def _forbid_calls() -> bool:
    """Makes opening a socket or starting a program fail with EPERM, through seccomp.

    pyseccomp is not used because it needs the system's libseccomp, which pip cannot install.
    """
    if platform.machine() not in _REFUSED_CALLS or sys.maxsize < 2**32:
        return False
    machine, calls = _REFUSED_CALLS[platform.machine()]
    load, if_equal, if_at_least, finish = 0x20, 0x15, 0x35, 0x06
    allow, refuse = (finish, 0, 0, 0x7FFF0000), (finish, 0, 0, 0x00050001)
    # An instruction is (code, steps to skip if true, steps to skip if false, operand). Calls made through another
    # architecture's table or through x32's have other numbers, so all of those are refused.
    program = [(load, 0, 0, 4), (if_equal, 1, 0, machine), refuse]
    program += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse]
    for call in calls:
        program += [(if_equal, 0, 1, call), refuse]
    program.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *instruction) for instruction in program))
    return _libc("prctl", _PR_SET_SECCOMP, 2, struct.pack("@HP", len(program), ctypes.addressof(code)), 0, 0) == 0
