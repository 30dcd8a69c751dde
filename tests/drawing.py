"""The fuzzer's requests, for properties."""

from hypothesis import strategies as st

from logitcheck.vectors.generating import Generator


def requests(dtypes, ops, features):
    def drawn(seed, op):
        return Generator(seed, dtypes, features).draw(op)[0]

    return st.builds(drawn, st.integers(0, 2**32), st.sampled_from(ops))
