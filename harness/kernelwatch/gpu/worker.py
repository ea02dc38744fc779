"""The child process that owns the GPU. It serves one family of one commit.

Before each step it tells the supervisor how long that step may take, so that a hung kernel is
stopped at its own time limit and a slow reference is not mistaken for one.
"""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from kernelwatch.child import Message, connect
from kernelwatch.gpu.check import WrongResultError
from kernelwatch.gpu.sampling import play_rounds, take_samples
from kernelwatch.records import Geometry
from kernelwatch.suite.workload import Workload, explain

HOST_LIMIT = 600.0


class Worker:
    def __init__(self, gate: Path, send: Callable[[Message], None]) -> None:
        from kernelwatch.gpu.timer import Timer

        self._timer = Timer(gate)
        self._send = send
        self._workload: Workload | None = None

    def serve(self, request: Message) -> Message:
        from cupy import cuda

        try:
            return self._run(request)
        except WrongResultError as error:
            return {"kind": "wrong", "message": str(error)}
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError, MemoryError) as error:
            if isinstance(error, MemoryError) or "out of memory" in str(error):
                return {"skipped": "there was not enough free memory for its buffers"}
            return {"kind": "crash", "message": str(error)}
        except BaseException as error:
            return {"kind": "workload", "message": explain(error, request["workload"], Path.cwd())}

    def _run(self, request: Message) -> Message:
        from kernelwatch.gpu.buffers import Arguments
        from kernelwatch.gpu.loaded import LoadedKernel

        self._send({"step": "host", "seconds": HOST_LIMIT})
        self._workload = self._workload or Workload(request["workload"])
        launch = self._workload.launch(request["arguments"])
        arguments = Arguments(launch)
        kernels = [
            LoadedKernel(Path(side["cubin"]), side["symbol"], Geometry(**side["geometry"]))
            for side in request["sides"]
        ]

        def verify() -> None:
            self._send({"step": "host", "seconds": HOST_LIMIT})
            arguments.verify()

        def time(side: int) -> int:
            self._send({"step": "kernel", "seconds": float(launch.timeout)})
            return self._timer.time(kernels[side], arguments, launch.warm_l2)

        for kernel in kernels:
            arguments.reset()
            self._send({"step": "kernel", "seconds": float(launch.timeout)})
            self._timer.run_once(kernel, arguments)
        # Only the newer side of a rematch: the older answered to its own commit's reference.
        verify()
        if len(kernels) == 2:
            return {"rounds": play_rounds(time)}
        samples = take_samples(time)
        verify()  # again, since a race may show only under load
        return {"samples": samples, "registers": kernels[0].registers}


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
    while True:
        send(worker.serve(receive()))


if __name__ == "__main__":
    main()
