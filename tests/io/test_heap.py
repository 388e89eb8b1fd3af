"""When freed memory is given back, with a stand-in for glibc."""

from unittest.mock import Mock

import pytest

from bagbench.io import heap

MB = 2**20


@pytest.mark.parametrize(("lost_a_batch", "most"), [(0, 3000), (75, 3600)])
def test_only_a_process_that_keeps_growing_is_trimmed(monkeypatch, lost_a_batch, most):
    """It needs 1,000 MB, and a step 2,000 more, which would be slow to give back every time."""
    sizes, glibc = [1000], Mock()
    glibc.malloc_trim.side_effect = lambda _: sizes.append(1000)
    monkeypatch.setattr(heap, "_GLIBC", glibc)
    monkeypatch.setattr(heap, "_settled", None)
    monkeypatch.setattr(heap, "_resident_bytes", lambda: sizes[-1] * MB)
    for _ in range(300):
        heap.limit_growth()
        sizes.append(max(sizes[-1], 3000) + lost_a_batch)
    assert max(sizes) == most
    assert glibc.malloc_trim.call_count <= 1 + 300 * lost_a_batch / 512
