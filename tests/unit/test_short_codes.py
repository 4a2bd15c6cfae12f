import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given, settings
from hypothesis import strategies as st

from replen_actors.base.short_codes import encode

texts = st.text("a\0é", max_size=9) | st.sampled_from(["", "12345678", "123456789012345", "123456789012346"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.lists(texts, max_size=12), min_size=1, max_size=4), st.sampled_from([pa.string(), pa.large_string()])
)
def test_it_encodes_as_arrow_does_or_declines(chunks, kind):
    column = pa.chunked_array([pa.array(["cut off", *chunk], kind)[1:] for chunk in chunks])
    expected = pc.dictionary_encode(column.combine_chunks())
    is_short = all(len(text.encode()) < 16 for chunk in chunks for text in chunk)
    assert encode(column) == ((expected.dictionary, expected.indices) if is_short else None)


def test_it_declines_more_codes_than_its_table_holds():
    column = pa.chunked_array([pa.array(range(70_000)).cast(pa.string())])
    assert encode(column) is None
    assert encode(column[:65_000])[1].to_pylist() == list(range(65_000))
