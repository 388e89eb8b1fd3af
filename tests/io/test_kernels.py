"""Compiled code works whether or not it can be kept."""

import errno
import runpy

import numba
import pytest
from numba.core import caching

SOURCE = """
from bagbench.io.kernels import compiled

@compiled()
def double(x):
    return 2 * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "kept"))
    (tmp_path / "kernel.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "kernel.py"), run_name="__main__")["double"]


def test_it_is_compiled_once(load):
    first, second = load(), load()
    assert first(2) == second(2) == 4
    assert [sum(kernel.stats.cache_hits.values()) for kernel in (first, second)] == [0, 1]


@pytest.mark.parametrize(
    ("owner", "step"),
    [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")],
)
def test_it_runs_where_nothing_can_be_written(load, monkeypatch, tmp_path, owner, step):
    def refuse(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(owner, step, refuse)
    assert load()(3) == 6
    assert not list(tmp_path.rglob("*.nbc"))
