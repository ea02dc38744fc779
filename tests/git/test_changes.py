import pytest

from kernelwatch.git import Repository


@pytest.mark.parametrize(
    ("paths", "is_touched"),
    [
        (["src/a b.cu"], True),
        (["src"], True),
        (["src/"], True),
        (["other/../src"], True),
        (["."], True),
        ([], True),
        (["src/a"], False),
        (["src/*"], False),
        (["src/same.cu", "other"], False),
    ],
)
def test_a_change_touches_the_paths_that_git_says_it_does(repo, paths, is_touched):
    first = repo.commit("a", {"src/a b.cu": "1", "src/same.cu": "1"})
    second = repo.commit("b", {"src/a b.cu": "2"})
    by_git = repo.git("--literal-pathspecs", "diff", "--name-only", first, second, "--", *paths)
    assert Repository(repo.root).changes(first, second).touch(paths) == bool(by_git) == is_touched


def test_everything_differs_from_a_commit_that_is_gone(repo):
    assert Repository(repo.root).changes("1" * 40, repo.commit("a")).touch(["anything"])
