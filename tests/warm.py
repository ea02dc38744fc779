"""`python -m kernelwatch` as a fork of a process that has done the imports.

Importing takes longer than most commands of the tests. Each command still has a process of its own,
with its folder, environment, streams and exit status. What Python reads only as it starts cannot be
had this way, so a command that sets any of it is started afresh; so are all with COLD=1, and those
of test_install.py, test_workflows.py and cli/test_terminal.py.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from collections import deque
from importlib import import_module
from pathlib import Path

_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG")
_SLOW = [f"kernelwatch.pipeline.{name}" for name in ("nightly", "compare", "inspection", "sharing")]
_SLOW += ["kernelwatch.sass.flow", "typer"]
_idle = deque()


def _fixed(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


_AT_FIRST = _fixed(os.environ)


def is_possible():
    return _fixed(os.environ) == _AT_FIRST and not os.environ.get("COLD")


def run(args, folder, seconds):
    # Two take turns, so that one command and the next differ in the order of their sets.
    try:
        server = _idle.popleft() if len(_idle) > 1 else _start()
    except IndexError:  # another thread was quicker
        server = _start()
    with tempfile.TemporaryDirectory() as scratch:
        streams = [f"{scratch}/stdout", f"{scratch}/stderr"]
        request = [args, os.fspath(folder), dict(os.environ), streams, seconds]
        print(json.dumps(request), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        _idle.append(server)
        return subprocess.CompletedProcess(args, status, *(Path(p).read_text() for p in streams))


def _start():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    """Returns only in a fork, with its request."""
    for name in _SLOW:
        import_module(name)
    gc.freeze()
    for line in sys.stdin:
        if not (command := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]), flush=True)
    sys.exit()


def _become(args, folder, environment, streams, seconds):
    for number, path in enumerate([os.devnull, *streams]):
        os.dup2(opened := os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
        os.close(opened)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.argv[1:] = args
    sys.path.insert(0, folder)
    signal.alarm(seconds)
    runpy.run_module("kernelwatch", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _become(*_serve())
