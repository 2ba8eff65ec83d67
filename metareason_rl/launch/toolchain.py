"""What a GPU node needs besides its GPUs. Each lack would otherwise show only when an engine or a kernel starts."""

import ctypes
import os
import shutil
import sysconfig
from pathlib import Path

_DRIVERS = {12: 525, 13: 580}
"""The least driver for each major version of CUDA."""


def faults() -> list[str]:
    """Returns what this machine lacks for a GPU job: torch with CUDA, a driver, a compiler, Python's header."""
    import torch

    found, needed = [], int((torch.version.cuda or "0").partition(".")[0])
    if not needed:
        found.append("its torch is built without CUDA. Install the package again there, with the extra `gpu`.")
    elif (supported := driver_cuda()) < needed:
        has = f"supports only CUDA {supported}" if supported else "cannot be loaded"
        found.append(
            f"its NVIDIA driver {has}, and torch needs CUDA {needed}. Install driver {_DRIVERS[needed]} or later."
        )
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        found.append("it has no C compiler, which Triton needs to build its kernels. Install gcc.")
    scheme = sysconfig.get_default_scheme()
    if scheme == "posix_local":  # Debian's, which Triton replaces in the same way
        scheme = "posix_prefix"
    if not Path(sysconfig.get_paths(scheme)["include"], "Python.h").is_file():
        found.append(
            "it lacks Python.h, which Triton needs to build its kernels. Install Python's development package."
        )
    return found


def driver_cuda() -> int:
    """Returns the major version of CUDA that the driver supports, or 0. The driver's own library is asked, since a
    compatibility package can make an old driver serve.
    """
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value // 1000
