"""Members that are functions, for the faults that only a function can have.

Each takes float32 and float64 NumPy arrays, and gives the softmax along the last axis.
"""

import numpy as np

FAULTY, MAY_BE_MEANT, SOUND = {}, {}, {}


def faulty(family, cause=None):
    """It must fail, and only in these families."""
    return lambda function: FAULTY.setdefault(function.__name__, (function, family, cause))[0]


def may_be_meant(**options):
    """It gets no verdict without these options, and passes with them."""
    return lambda function: MAY_BE_MEANT.setdefault(function.__name__, (function, options))[0]


def sound(function):
    return SOUND.setdefault(function.__name__, function)


@sound
def plain(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


@sound
def matrices_only(x):
    _, _ = x.shape
    return plain(x)


@sound
def raises_on_nan(x):
    if np.isnan(x).any() or np.isneginf(x).all(axis=-1).any():
        raise ValueError("no result")
    return plain(x)


@sound
def zeros_for_a_masked_row(x):
    return np.where(np.isneginf(x).all(axis=-1, keepdims=True), 0, plain(x))


def as_stored(x):
    """What a kernel reads if it takes the pointer and ignores the strides."""
    if 0 in x.strides or x.base is None or x.flags.c_contiguous:
        return x
    start = (x.ctypes.data - x.base.ctypes.data) // x.itemsize
    return x.base.reshape(-1)[start : start + x.size].reshape(x.shape)


@faulty({"views"}, "strides-ignored")
def reads_storage_order(x):
    return plain(as_stored(x))


@faulty({"views"}, "strides-ignored")
def assumes_rows_are_packed(x):
    return plain(as_stored(x) if x.strides[-1] == x.itemsize else x)


@faulty({"views"}, "strides-ignored")
def ignores_a_stride_of_zero(x):
    return plain(x.base.reshape(x.shape) if 0 in x.strides else x)


@faulty({"undefined-rows", "invalid", "bad-row"}, "undefined-hidden")
def skips_nan(x):
    return plain(np.where(np.isnan(x), -np.inf, x))


@faulty({"undefined-rows", "invalid", "bad-row"}, "undefined-hidden")
def uniform_for_a_masked_row(x):
    return plain(np.where(np.isneginf(x).all(axis=-1, keepdims=True), 0, x))


@faulty({"undefined-rows", "bad-row"})
def nan_spreads_to_every_row(x):
    return plain(x) + (np.nan if np.isnan(x).any() else 0)


@faulty({"ranks", "axis"})
def squeezes_an_axis_of_one(x):
    return plain(x).squeeze() if x.ndim > 1 else plain(x)


@faulty({"vocabularies"})
def forgets_the_row_past_65536(x):
    return plain(np.broadcast_to(x[:1], x.shape) if x.ndim > 1 and x.shape[-1] > 65536 else x)


@faulty({"undefined-rows", "invalid", "bad-row"})
def has_a_typo_for_nan(x):
    return x.fil(np.nan) if np.isnan(x).any() else plain(x)


@faulty({"ranks", "axis", "views"})
def has_a_typo_for_rank_3(x):
    return plain(x.reshap(-1) if x.ndim == 3 else x)


@may_be_meant(rank=1)
def raises_on_matrices_alone(x, axis=-1):
    return [][0] if x.ndim == 2 else plain(x.swapaxes(axis, -1)).swapaxes(axis, -1)


@may_be_meant(contiguous=True)
def merges_axes_as_a_view(x):
    return plain(np.reshape(x, (-1, x.shape[-1]), copy=False)).reshape(x.shape)


@may_be_meant(rank=1)
def normalises_everything_together(x):
    return plain(x.ravel()).reshape(x.shape)


@may_be_meant(rank=1)
def one_row_only(x):
    (_,) = x.shape
    return plain(x)


@may_be_meant(rank=2)
def along_axis_1(x):
    return plain(x.swapaxes(1, -1)).swapaxes(1, -1)


@may_be_meant(dtype=("float64",))
def raises_in_float32(x):
    return plain(x) if x.dtype == np.float64 else [][0]


@may_be_meant(no_masks=True)
def asserts_finite(x):
    assert not np.isinf(x).any()
    return plain(x)


@may_be_meant(contiguous=True)
def asserts_contiguous(x):
    assert x.flags.c_contiguous
    return plain(x)


@may_be_meant(in_place=True)
def overwrites_its_input(x):
    x -= x.max(axis=-1, keepdims=True)
    return plain(x)


@may_be_meant(in_place=True)
def returns_nothing(x):
    x[...] = plain(x)


@may_be_meant(max_length=5000)
def has_a_longest_row(x):
    assert x.shape[-1] <= 5000
    return plain(x)


@may_be_meant(multiple_of=8)
def needs_whole_lanes(x):
    assert x.shape[-1] % 8 == 0
    return plain(x)


@may_be_meant(max_length=2048, multiple_of=1024)
def needs_a_power_of_two(x):
    assert x.shape[-1].bit_count() == 1
    return plain(x)


@may_be_meant(result_index=1)
def returns_a_tuple(x):
    return x - x.max(axis=-1, keepdims=True), plain(x)


@may_be_meant(
    rank=1, no_masks=True, contiguous=True, in_place=True, max_length=4096, multiple_of=32, dtype=("float32",)
)  # fmt: skip
def has_every_limit(x):
    assert (x.ndim, x.dtype, x.flags.c_contiguous) == (1, np.float32, True)
    assert (np.isinf(x).any(), len(x) % 32, len(x) <= 4096) == (False, 0, True)
    x[:] = plain(x)
    return x
