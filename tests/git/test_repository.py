"""Exports, history and differences of real repositories."""

from kernelwatch.git import Repository


def files(tree):
    return {str(p.relative_to(tree)): p.read_text() for p in tree.rglob("*.txt")}


def test_an_export_holds_exactly_the_commit_whatever_was_there(repo, tmp_path):
    first = repo.commit("a", {"a.txt": "1", "b.txt": "1", ".gitattributes": "b.txt export-ignore"})
    (repo.root / "a.txt").unlink()
    second = repo.commit("b", {"b.txt": "2"})
    repository, folder = Repository(repo.root), tmp_path / "export"
    tree = repository.export(first, folder)
    assert files(tree) == {"a.txt": "1", "b.txt": "1"}
    assert files(repository.export(second, folder)) == {"b.txt": "2"}

    (tree / "b.txt").write_text("edited by a workload")
    (tree / "litter.txt").write_text("")
    (folder / "index.lock").write_text("")
    assert files(repository.export(second, folder)) == {"b.txt": "2"}
    (folder / "index").write_text("damaged")
    assert files(repository.export(first, folder)) == {"a.txt": "1", "b.txt": "1"}


def test_history_follows_first_parents(repo):
    repo.commit("root")
    repo.git("switch", "--quiet", "--create", "side")
    repo.commit("on the side", {"s.txt": ""})
    repo.git("switch", "--quiet", "trunk")
    repo.git("merge", "--quiet", "--no-ff", "side", "--message", "merge é")
    mainline = Repository(repo.root).history("HEAD")
    assert [commit.subject for commit in mainline] == ["root", "merge é"]
    assert [commit.parent for commit in mainline] == [None, mainline[0].hash]


def test_the_fork_point_is_on_the_mainline_even_after_a_branch_becomes_the_trunk(repo):
    root = repo.commit("root")
    repo.git("branch", "side")
    old_trunk = repo.commit("trunk")
    repo.git("switch", "--quiet", "side")
    repo.commit("side")
    repo.git("merge", "--quiet", "--no-ff", "trunk", "--message", "merge the trunk in")
    repository = Repository(repo.root)
    commits = (old_trunk, root, "0" * 40)
    assert [repository.fork_point(commit) for commit in commits] == [root, root, ""]


def test_a_path_differs_when_a_link_on_its_way_does(repo):
    (repo.root / "common").symlink_to("v1")
    first = repo.commit("a", {"v1/t.h": "1", "v2/t.h": "2"})
    second = repo.commit("b", {"other": ""})
    (repo.root / "common").unlink()
    (repo.root / "common").symlink_to("v2")
    changes = Repository(repo.root).changes
    assert not changes(first, second).touch(["common/t.h"])
    assert changes(second, repo.commit("c")).touch(["common/t.h"])
