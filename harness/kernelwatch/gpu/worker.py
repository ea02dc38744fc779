"""The child process that owns the GPU. It serves one family of one commit.

Before each step it tells the supervisor how long that step may take, so that a hung kernel is
stopped at its own time limit and a slow reference is not mistaken for one.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from kernelwatch.child import Message, connect
from kernelwatch.gpu.check import WrongResultError
from kernelwatch.gpu.library import LauncherError, LoadedLibrary
from kernelwatch.gpu.sampling import BASELINE_ROUNDS, play_rounds, take_samples
from kernelwatch.records import Geometry
from kernelwatch.suite.workload import Workload, explain

if TYPE_CHECKING:
    from kernelwatch.gpu.timer import Launchable

HOST_LIMIT = 600.0
FIRST_CALL_LIMIT = 60.0


class Worker:
    def __init__(self, gate: Path, send: Callable[[Message], None]) -> None:
        from kernelwatch.gpu.timer import Timer

        self._timer = Timer(gate)
        self._send = send
        self._workload: Workload | None = None

    def serve(self, request: Message) -> Message:
        from cupy import cuda

        from kernelwatch.gpu.timer import LauncherWaitedError

        of_cuda = (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError, LauncherError)
        try:
            return self._run(request)
        except WrongResultError as error:
            return {"kind": "wrong", "message": str(error)}
        except LauncherWaitedError as error:
            return {"kind": "workload", "message": str(error)}
        except BaseException as error:
            crashed = isinstance(error, of_cuda)
            if isinstance(error, MemoryError) or (crashed and "out of memory" in str(error)):
                return {"skipped": "there was not enough free memory for its buffers"}
            if crashed:
                return {"kind": "crash", "message": str(error)}
            return {"kind": "workload", "message": explain(error, request["workload"], Path.cwd())}

    def _run(self, request: Message) -> Message:
        from kernelwatch.gpu.buffers import Arguments

        self._send({"step": "host", "seconds": HOST_LIMIT})
        self._workload = self._workload or Workload(request["workload"])
        launch = self._workload.launch(request["arguments"])
        arguments = Arguments(launch)
        loaded = [_load(side) for side in request["sides"]]
        kernels = [kernel for kernel, _ in loaded]

        def verify() -> None:
            self._send({"step": "host", "seconds": HOST_LIMIT})
            arguments.verify()

        def time(side: int) -> int:
            self._send({"step": "kernel", "seconds": float(launch.timeout)})
            return self._timer.time(kernels[side], arguments, launch.warm_l2)

        for kernel in kernels:
            arguments.reset()
            # A launcher's first call loads its kernels and its libraries.
            slack = FIRST_CALL_LIMIT if kernel.runs_host_code or "last" in request else 0
            self._send({"step": "kernel", "seconds": float(launch.timeout) + slack})
            self._timer.run_once(kernel, arguments)
        if "last" in request:
            return {}
        # Only the newer side of a rematch: the older answered to its own commit's reference.
        verify()
        if len(kernels) == 2:
            return {"rounds": play_rounds(time)}
        samples = take_samples(time)
        verify()  # again, since a race may show only under load
        answer: Message = {"samples": samples, "registers": loaded[0][1]}
        if launch.baseline:  # last, since it overwrites the output
            from kernelwatch.gpu.baselines import NoBaselineError, load_baseline

            # From here on, a crash or a hang is the baseline's, and the case keeps its answer.
            baseline: Message = {"name": launch.baseline.name(launch.buffers)}
            answer["baseline"] = baseline
            self._send({"step": "host", "seconds": HOST_LIMIT, "so_far": answer})
            try:
                kernels.append(load_baseline(launch))
                self._timer.run_once(kernels[1], arguments)
                baseline["rounds"] = play_rounds(time, BASELINE_ROUNDS)
            except NoBaselineError as error:
                baseline["problem"] = str(error)
        return answer


def _load(side: Message) -> tuple["Launchable", int]:
    """With the driver's count of registers: for a library, of its largest kernel."""
    from kernelwatch.gpu.loaded import LoadedKernel

    geometry = Geometry(**side["geometry"] or {"grid": (1, 1, 1), "block": (1, 1, 1)})
    kernel = LoadedKernel(Path(side["cubin"]), side["symbol"], geometry)
    return LoadedLibrary(Path(side["library"])) if side["library"] else kernel, kernel.registers


def main() -> None:
    receive, send = connect()
    setup = receive()
    try:
        # Held by this process, so it is free exactly when the CUDA context is gone.
        lock = FileLock(setup["lock"], mode=0o666)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            send({"step": "waiting"})
            lock.acquire()
        send({"step": "host", "seconds": HOST_LIMIT})
        worker = Worker(Path(setup["gate"]), send)
    except Exception as error:
        send({"unusable": f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"})
        return
    send({"ready": True})
    request: Message = {}
    while "last" not in request:  # compute-sanitizer finishes its report when the process ends
        request = receive()
        send(worker.serve(request))


if __name__ == "__main__":
    main()
