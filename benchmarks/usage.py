"""The wall time, CPU time and peak memory of a kshw command."""

import subprocess
import sys
from typing import NamedTuple

# On Linux a child inherits its parent's peak RSS, so a small launcher starts the command.
LAUNCHER_SOURCE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    """The peak RSS of the command's largest process, in MiB."""


def measure_command(*arguments: object) -> Usage:
    """Run `kshw` with `arguments`, and discard its standard output. Linux only."""
    command = [sys.executable, "-m", "kshw", *map(str, arguments)]
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER_SOURCE, *command])
    return Usage(*map(float, output.split()))
