"""The direct route to a bag's features, against Arrow's own reader and the array written."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bagbench.bags import pages, store
from bagbench.bags.store import Bags, read_bags, read_header, write_bags
from bagbench.bags.stream import StreamedBags
from bagbench.io.errors import InputError
from tests.support.releases import unpack_release

PLAIN = {"compression": "none", "use_dictionary": False}


def write(path, rows=40, width=24):
    """Features of any bits, NaNs among them."""
    bits = np.random.default_rng(0).integers(0, 2**32, (rows, width), np.uint32)
    write_bags(path, Bags(["a"], np.array([rows]), bits.view(np.float32)))
    return bits


def rewrite(path, features=None, **options):
    table = pq.read_table(path)
    if features is not None:
        table = table.set_column(3, "features", features)
    pq.write_table(table, path, **options)


def directly(path):
    """The features' bits, or None where the direct route declines."""
    about = pq.read_metadata(path)
    values = np.empty((about.num_rows, read_header(path).width), np.float32)
    with io.FileIO(path) as source:
        filled = pages.fill_from_pages(source, about.schema, values)
    return values.view(np.uint32) if filled else None


def bits_of(path):
    return read_bags(path).features.view(np.uint32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "b.parquet"


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (30_000, 1), (99, 3), (2800, 768), (3, 2**19)])
def test_our_own_files_never_need_arrows_lists(path, monkeypatch, rows, width):
    bits = write(path, rows, width)
    monkeypatch.delattr(store, "_fill_through_arrow")
    assert np.array_equal(bits_of(path), bits)
    features = StreamedBags([path]).batch([0]).features.numpy()
    assert np.array_equal(features.view(np.uint32), bits)


def test_so_do_those_of_the_first_release(tmp_path):
    files = [f for f in unpack_release(tmp_path).rglob("*.parquet") if "bags" in f.parts]
    assert len(files) > 8
    for file in files:
        theirs = np.stack(pq.read_table(file)["features"].to_numpy())
        assert np.array_equal(directly(file), theirs.view(np.uint32))


@given(
    rows=st.integers(1, 300),
    width=st.integers(1, 70),
    nullable=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "data_page_version": st.sampled_from(["1.0", "2.0"]),
            "data_page_size": st.integers(1, 4000),
            "write_batch_size": st.integers(5, 300),
            "row_group_size": st.integers(10, 300),
            "write_statistics": st.booleans(),
            "write_page_checksum": st.booleans(),
            "write_page_index": st.booleans(),
        }
    ),
)
def test_plain_pages_are_read_however_they_are_cut(
    tmp_path_factory, rows, width, nullable, options
):
    path = tmp_path_factory.mktemp("cut") / "b.parquet"
    bits = write(path, rows, width)
    kind = pa.list_(pa.field("element", pa.float32(), nullable), width)
    rewrite(path, pq.read_table(path)["features"].cast(kind), **PLAIN, **options)
    assert np.array_equal(directly(path), bits)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd", "use_dictionary": False, "row_group_size": 7},
        {"compression": "none", "use_dictionary": True},
        {"compression": "none", "dictionary_pagesize_limit": 64, "write_batch_size": 24},
        {**PLAIN, "use_byte_stream_split": ["features.list.element"]},
    ],
)
def test_other_layouts_go_through_arrow(path, options, version):
    bits = write(path)
    rewrite(path, data_page_version=version, **options)
    assert directly(path) is None
    assert np.array_equal(bits_of(path), bits)


@pytest.mark.parametrize("options", [{}, PLAIN])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_a_copy_by_pandas_reads_if_it_has_the_stamp(path, options, dtype):
    write(path)
    features = np.arange(40 * 24).reshape(40, 24).astype(dtype)
    frame = pd.read_parquet(path).assign(features=list(features))
    table = pa.Table.from_pandas(frame[frame.columns[::-1]])
    stamp = {"bagbench": pq.read_schema(path).metadata[b"bagbench"]}
    pq.write_table(table.replace_schema_metadata(stamp), path, **options)
    assert np.array_equal(read_bags(path).features, features)
    assert read_header(path).width == 24


def test_a_buffer_and_a_uri_read_too(path):
    bits = write(path)
    for source in (io.BytesIO(path.read_bytes()), path.as_uri()):
        assert np.array_equal(bits_of(source), bits)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [3], [4, 5, 6]],  # as many values as three whole rows have
        [[1, 2], [3, None], [5, 6]],
        [[1, 2], None, None],
        [None, [1, 2], [3, 4]],
    ],
)
def test_ragged_and_missing_features_are_refused(path, rows, version):
    write(path, 3, 2)
    rewrite(path, pa.array(rows, pa.list_(pa.float32())), data_page_version=version, **PLAIN)
    with pytest.raises(InputError, match=r"b\.parquet: some rows lack features"):
        read_bags(path)


@pytest.mark.parametrize("column", ["bag_id", "features"])
def test_a_missing_column_is_named(path, column):
    write(path)
    pq.write_table(pq.read_table(path).drop_columns(column), path)
    with pytest.raises(InputError, match=rf"b\.parquet: a bag file needs .*`{column}`"):
        read_bags(path)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_damage_around_the_values_gives_an_error_or_the_right_numbers(path, version):
    """Every byte of the pages' headers and levels, and of the footer's counts and offsets."""
    bits = write(path, 6, 20)
    cut = {"row_group_size": 4, "data_page_size": 1, "write_batch_size": 40}
    rewrite(path, data_page_version=version, write_statistics=False, **PLAIN, **cut)
    whole = path.read_bytes()
    is_value = np.zeros(len(whole), bool)
    for row in bits:
        is_value[whole.index(row.tobytes()) :][: row.nbytes] = True
    chunks = [pq.read_metadata(path).row_group(group).column(3) for group in (0, 1)]
    places = [c.data_page_offset + at for c in chunks for at in range(c.total_compressed_size)]
    footer = len(whole) - 8 - pq.read_metadata(path).serialized_size
    places += range(whole.index(b"element", footer), whole.index(b"bagbench", footer))
    rng, refused = np.random.default_rng(0), 0
    for place in (place for place in places if not is_value[place]):
        flipped = whole[place] ^ 1 << int(rng.integers(8))
        path.write_bytes(whole[:place] + bytes([flipped]) + whole[place + 1 :])
        try:
            assert np.array_equal(bits_of(path), bits), (place, flipped)
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("lost", [1, 500])
@pytest.mark.parametrize("options", [None, {}, {**PLAIN, "write_page_index": True}])
def test_a_file_with_a_piece_missing_is_refused(path, lost, options):
    write(path)
    if options is not None:
        rewrite(path, **options)
    whole = path.read_bytes()
    middle = len(whole) // 3  # among the features
    for broken in (whole[:-lost], whole[:middle] + whole[middle + lost :]):
        path.write_bytes(broken)
        with pytest.raises(InputError, match=r"b\.parquet: .*[cC]opy it again"):
            read_bags(path)
