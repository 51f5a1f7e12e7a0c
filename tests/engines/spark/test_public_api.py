"""The engine uses nothing that a Spark Connect client lacks."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[3] / "dbclust"
SOURCES = [PACKAGE / "spark.py", *sorted((PACKAGE / "engines" / "spark").glob("*.py"))]
CLASSIC_ONLY = {"sparkContext", "SparkContext", "rdd", "RDD", "accumulator", "py4j", "classic"}


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_no_jvm_no_rdd_and_no_private_attribute(path):
    names, private = set(), set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
            if (
                node.attr.startswith("_")
                and not node.attr.endswith("__")
                and ast.unparse(node.value) != "self"
            ):
                private.add(node.attr)
        elif isinstance(node, ast.alias):
            names.update(node.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            names.update(node.module.split("."))
    assert not names & CLASSIC_ONLY
    assert private <= {"_replace", "_asdict"}  # a named tuple's
