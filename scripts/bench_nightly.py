"""How long `kernelwatch nightly` takes when there is little to do, beside stock `asv run`.

It works in a clone of this repository, on two cores, with any GPU hidden. Run it with
.venv/bin/python. The first nightly, which fills the compile cache, is not timed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from kernelwatch.git import git

ROOT = Path(__file__).resolve().parent.parent
REPEATS = 5
MANY = 20


def seconds(clone: Path, *command: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", *command], cwd=clone, capture_output=True, check=True)
    return time.perf_counter() - start


def add_commits(clone: Path, count: int) -> None:
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@kernelwatch.invalid"]
    for _ in range(count):
        with (clone / "README.md").open("a") as readme:
            readme.write("More.\n")
        git(clone, *author, "commit", "--quiet", "--no-gpg-sign", "-m", "Edit", "README.md")


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.pop("KERNELWATCH_RUNNER", None)
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch)
        git(clone, "clone", "--quiet", str(ROOT), ".")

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
