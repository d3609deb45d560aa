"""`python -m tests.custom_ops.bad_feeds LIBRARY` gives each kernel seeded bad input.

Every run must succeed, or fail with words of ours that name an input or an attribute.
Prints how many did which.
"""

import collections
import re
import sys

import numpy as np

from tests.custom_ops.onnx_nodes import cases, open_session, run

INTEGERS = [
    -1,
    0,
    29,
    30,
    31,
    2**16,
    2**21,
    2**31 - 1,
    2**31,
    2**32,
    2**63 - 1,
    -(2**63),
]
FLOATS = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, -1, 0]
ATTRIBUTES = [
    None,
    "unheard of",
    -1,
    0,
    2**40,
    float("nan"),
    [1, -1],
    [2**31] * 2,
    [3] * 40,
]
NAMED = r"Message: .*(`\w+`|Edge \d+ has|The number of \w+)|initialization.*`\w+`"


def spoil(rng, array):
    array = array.copy()
    if rng.integers(2) and array.size:
        values = FLOATS if array.dtype.kind == "f" else INTEGERS
        places = rng.integers(array.size, size=rng.choice([1, array.size]))
        array.flat[places] = values[rng.integers(len(values))]
        return array
    shapes = [(), (array.size,), (1, *array.shape), array.shape[::-1]]
    for axis, size in enumerate(array.shape):
        before, after = array.shape[:axis], array.shape[axis + 1 :]
        shapes += [(*before, n, *after) for n in (0, 1, max(size - 1, 0), size + 1)]
        # Without values, a feed can claim any size.
        for claim in (2**30, 2**33) if array.ndim > 1 else ():
            shapes.append((*[0] * len(before), claim, *[0] * len(after)))
    shape = shapes[rng.integers(len(shapes))]
    return np.resize(array, shape) if all(shape) else np.empty(shape, array.dtype)


def outcome(action):
    try:
        action()
    except Exception as error:
        assert re.search(NAMED, str(error), re.DOTALL), error
        return "refused"
    return "ran"


def try_feeds(rng, case, library):
    session = open_session(
        case,
        library,
        constants=["kernel", "root_kernel", "pseudo", "edges"][: rng.integers(5)]
        * (case.name == "SplineConv"),
    )
    sound = run(session, case.feed())
    for _ in range(60):
        feed = case.feed()
        for name in rng.choice(list(feed), rng.integers(1, 3)):
            feed[name] = spoil(rng, case.inputs[name])
        yield outcome(lambda feed=feed: run(session, feed))
    for before, after in zip(sound, run(session, case.feed()), strict=True):
        np.testing.assert_array_equal(before, after)


def try_attributes(rng, case, library):
    for name in case.attributes:
        value = ATTRIBUTES[rng.integers(len(ATTRIBUTES))]
        bad = case._replace(attributes={**case.attributes, name: value})
        yield outcome(lambda bad=bad: run(open_session(bad, library), bad.feed()))


def main(library):
    counts = collections.Counter()
    for seed in range(6):
        rng = np.random.default_rng(seed)
        for case in cases(seed):
            counts.update(try_feeds(rng, case, library))
            counts.update(try_attributes(rng, case, library))
    print(counts["ran"], "ran and", counts["refused"], "were refused")


if __name__ == "__main__":
    main(sys.argv[1])
