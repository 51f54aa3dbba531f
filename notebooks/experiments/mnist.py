"""The LMNN talk's MNIST experiment (chapter 8).

A cell's data set names the preprocessing, and its protocol the numbers of training and test images.
"""

from functools import lru_cache

from experiments import images, talk
from experiments.grid import Grid
from kdml.study.splits import Cell, cells

FULL = "60000/10000"
SAMPLE = "1500/1000"


@lru_cache(maxsize=1)
def load(dataset: str, protocol: str) -> images.Split:
    """Return the first images of each part, on the training images' principal components."""
    n_train, n_test = map(int, protocol.split("/"))
    return images.mnist(dataset == "deskewed", n_train, n_test)


def compute(cell: Cell) -> dict[str, float]:
    return talk.measure_large(cell.method, load(cell.dataset, cell.protocol))


GRID = Grid(
    "mnist",
    compute,
    # The dearest cells come first, so that no worker is left alone with one at the end.
    cells(["deskewed"], ["per-class", "multi-pass", "SVM", "LMNN", "LMNN, subgradient"], [FULL])
    + cells(["deskewed"], ["LMNN, k=1", "Euclidean", "Euclidean, k=1"], [FULL])
    + cells(["plain"], ["LMNN", "Euclidean"], [FULL])
    + cells(["deskewed"], ["LMNN", "SVM", "Euclidean"], [SAMPLE]),
)


def main() -> None:
    GRID.run()
