"""The code that counts beside a stage's own version: a model's, and an exhibit's."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from bagbench.config.own_source import source_files
from bagbench.config.registry import entry, is_own

_PACKAGE = Path(__file__).parents[1]
_ADAPTED = {"DTFDMIL": ".2"}  # raise one when the adapter changes that torchmil model's results


@cache
def model_version(name: str) -> int | str:
    """Nobody states a version for a user's model, so any edit to its code counts."""
    model = entry(name)
    adapted = _ADAPTED.get(model.cls, "")
    return code_digest(source_files(model.module)) + adapted if is_own(name) else model.version


def exhibit_version(function: str) -> str:
    """Drawing is cheap and people restyle it, so an edit to its module or the style counts."""
    module = Path(_PACKAGE, "studies", *function.split(".")[:-1]).with_suffix(".py")
    shared = [_PACKAGE / "report" / "style.py", *module.parent.glob("results.py")]
    return code_digest([module, *shared])


def code_digest(files: Iterable[Path]) -> str:
    """Of Python files, in which comments, docstrings and formatting do not count."""
    return hashlib.sha256("\0".join(sorted(map(_code, files))).encode()).hexdigest()[:16]


@cache
def _code(path: Path) -> str:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    return ast.unparse(tree)
