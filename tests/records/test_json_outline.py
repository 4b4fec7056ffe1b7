"""Finding a batch's records without parsing it must give what a parser gives."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from propensity_core.errors import InputError
from propensity_core.settings import Settings
from propensity_core.sources.documents import Expected, split_batch

TEXTS = st.text('ab{}[],"\\ é', max_size=20)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=12,
)
EVENTS = st.lists(st.fixed_dictionaries({"time": TEXTS}, optional={"n": st.integers()}), max_size=3)
HISTORIES = st.fixed_dictionaries({"events": EVENTS}, optional={"other": EVENTS | VALUES})


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth_of, inner), default=0) if isinstance(value, dict | list) else 0


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    records=st.lists(VALUES, max_size=4) | st.lists(HISTORIES, max_size=4),
    enveloped=st.booleans(),
    events=st.booleans(),
)
def test_the_records_and_the_depth_are_a_parser_s(records, enveloped, events):
    document = {"records": records} if enveloped else records
    body, depth = json.dumps(document, ensure_ascii=False).encode(), depth_of(document)
    batch = split_batch(body, Settings().model_copy(update={"max_nesting": depth}))
    found = [record for chunk in batch.chunks(Expected(events=events)) for record in chunk]
    assert json.loads(json.dumps(found, default=list)) == records
    with pytest.raises(InputError, match="nested"):
        split_batch(body, Settings().model_copy(update={"max_nesting": depth - 1}))
