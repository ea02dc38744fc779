"""Tells an installed dependency from an installed copy of the project itself."""

import json
import re

import pytest

from kernelwatch.commands.dependencies import find_dependencies
from support.repo import write


@pytest.mark.parametrize(
    ("project", "source", "is_foreign"),
    [
        ({}, None, False),
        ({"pyproject.toml": '[project]\nname = "fast-ops-extras"\n'}, "elsewhere", False),
        ({"pyproject.toml": '[project]\nname = "Fast-Ops"\n'}, None, True),
        ({"setup.py": "setup(name='fast.ops', version='2')\n"}, None, True),
        ({"setup.cfg": "[metadata]\nname = fast_ops\n"}, None, True),
        ({}, "working", True),
        ({}, "working/wheels/fast_ops-1.5-py3-none-any.whl", False),
    ],
)
def test_an_installed_copy_of_the_project_is_no_dependency(tmp_path, project, source, is_foreign):
    site, tree = tmp_path / "site-packages", tmp_path / "workspace/tree"
    record = {"METADATA": "Name: fast_ops\nVersion: 1.5\n", "RECORD": "fast_ops.so,,\n"}
    if source:
        record["direct_url.json"] = json.dumps({"url": (tmp_path / source).as_uri()})
    write(site / "fast_ops-1.5.dist-info", record)
    write(tree, project)
    loaded = [str(site / "fast_ops.so")]
    found = find_dependencies(loaded, tree, re.compile(re.escape(str(tmp_path / "working"))))
    assert (found.foreign, found.versions) == (
        (loaded, {}) if is_foreign else ([], {"fast_ops": "1.5"})
    )
