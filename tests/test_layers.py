import ast

from support import ROOT

PACKAGE = ROOT / "harness" / "kernelwatch"
ORDER = [
    *[
        "errors",
        "architectures",
        "stats",
        "pairing",
        "records",
        "shards",
        "files",
        "command",
        "child",
        "git",
        "yaml_file",
    ],
    *["config", "project", "frameworks"],
    *["suite", "toolchain", "sass", "explain", "gpu", "history", "verdict"],
    *["report", "tracker", "dashboard", "pipeline", "cli", "asv_plugin"],
]


def imports():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer in ("templates", "__init__", "__main__"):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((layer, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((layer, [*node.module.split("."), a.name]) for a in node.names)


def test_a_package_imports_only_from_those_before_it():
    ours = {(layer, name[1]) for layer, name in imports() if name[0] == "kernelwatch"}
    assert [pair for pair in ours if ORDER.index(pair[1]) > ORDER.index(pair[0])] == []


def test_cupy_and_asv_keep_to_their_layers():
    assert {layer for layer, name in imports() if name[0] == "cupy"} == {"gpu", "frameworks"}
    assert {layer for layer, name in imports() if name[0].startswith("asv")} == {"history"}
