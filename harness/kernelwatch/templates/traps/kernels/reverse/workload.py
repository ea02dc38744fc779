from kernelwatch import Input, Launch, Output


def launch(n):
    return Launch(
        grid=n // 1024,
        block=1024,
        dynamic_smem=4096 + 8,  # one stage, and the mbarrier
        args=[Input(n), Output(n)],
        reference=lambda x: x.reshape(-1, 1024)[:, ::-1],
        bytes=8 * n,
    )
