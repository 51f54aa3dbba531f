"""LMNN on tables as wide as embeddings, and on as many rows as it takes."""

from functools import partial

import kdml
from benchmarks.timing import Rows, blobs, timed

TITLE = "LMNN on wide and on long tables"
METHOD = """\
The rows are overlapping Gaussian classes, which leave many impostors. `wide` fits `LMNN()` to 100
classes, and `long` fits `LMNN(penalty=0)` to eight. `times first` is a fit's time over that of the
case's first fit."""

_MIN_ROWS = 800


def sizes(
    row_counts: tuple[int, ...], n_columns: int, n_classes: int, penalty: float | str, scale: float
) -> Rows:
    lmnn = kdml.LMNN(penalty=penalty)
    lmnn.fit(*blobs(_MIN_ROWS * 3, 140, 8))  # wide and long enough to load all the compiled code
    times = []
    for full_size in row_counts:
        n_rows = max(_MIN_ROWS, int(full_size * scale))
        seconds, model = timed(partial(lmnn.fit, *blobs(n_rows, n_columns, n_classes)))
        times.append(seconds)
        yield {
            "rows": n_rows,
            "columns": n_columns,
            "seconds": seconds,
            "times_first": seconds / times[0],
            "steps": model.n_iter_,
            "gap": model.gap_,
        }


CASES = {
    "wide": partial(sizes, (2000, 20_000), 768, 100, "auto"),
    "long": partial(sizes, (20_000, 200_000), 16, 8, 0),
}
