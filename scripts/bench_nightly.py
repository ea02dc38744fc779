"""How long `kernelwatch nightly` takes when there is little to do, beside stock `asv run`.

It works in a clone of this repository, on two cores, with any GPU hidden. Run it with
.venv/bin/python. The first nightly, which fills the compile cache, is not timed.
"""

import os
from statistics import median

from workbench import add_commits, scratch_clone, seconds

REPEATS = 5
MANY = 20


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.pop("KERNELWATCH_RUNNER", None)
    with scratch_clone() as clone:

        def nightly_after(commits: int) -> float:
            add_commits(clone, commits)
            return seconds(clone, "kernelwatch", "nightly")

        nightly_after(0)
        idle, one = map(
            median,
            zip(*[(nightly_after(0), nightly_after(1)) for _ in range(REPEATS)], strict=True),
        )
        many = nightly_after(MANY)
        add_commits(clone, REPEATS)
        stock = seconds(clone, "asv", "run", f"HEAD~{REPEATS}..HEAD")
    print(f"nightly, nothing new                       {idle:6.2f} s")
    print(f"one commit that touches no kernel adds     {one - idle:6.2f} s")
    print(f"each of {MANY} such commits adds               {(many - idle) / MANY:6.2f} s")
    print(f"stock `asv run`, for each such commit      {stock / REPEATS:6.2f} s")


if __name__ == "__main__":
    main()
