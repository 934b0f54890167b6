"""Whatever Python's JSON parser can return, NaN and lone surrogates included."""

from hypothesis import strategies as st

_TEXT = st.text(st.characters() | st.sampled_from(["\0", "\ud800"]), max_size=5)
NAMES = st.sampled_from(["a", "a.a", "0", "", "context", "targetingKey"]) | _TEXT
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.just(10**400) | NAMES,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)
