import re
import shlex
import shutil

from support import ROOT


def test_the_readmes_asv_line_prints_the_rows_that_it_shows(repo):
    shutil.copytree(ROOT / "results", repo.root / "results")
    readme = (ROOT / "README.md").read_text()
    (line,) = re.findall(r"^\.venv/bin/asv (compare .*)$", readme, re.MULTILINE)
    printed = re.sub(" +", " ", repo.asv(*shlex.split(line)))
    shown = [re.sub(" +", " ", row) for row in readme.splitlines() if "kernels.track_" in row]
    assert len(shown) == 3 and all(row in printed for row in shown)
