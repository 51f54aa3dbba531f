"""How ITML's settings matter to its column of Table 2 (chapter 9)."""

from sklearn.model_selection import GridSearchCV, StratifiedKFold

from experiments.grid import Grid
from experiments.table2 import score
from kdml.study import protocol as paper
from kdml.study.one_hot import one_hot
from kdml.study.splits import Cell, cells, load_fold

GAMMAS = (0.01, 0.1, 1.0, 10.0)
SETTINGS = (
    "the authors' number of pairs",
    "1,000 pairs",
    "20 pairs a row",
    "gamma = 0.1",
    "gamma = 10",
    "gamma chosen on the training rows",
    "standardised columns",
)


def compute(cell: Cell) -> dict[str, float]:
    """Score Table 2's ITML with one setting changed."""
    model = paper.model("ITML")
    _, y, _, _ = load_fold(cell)
    C = y.nunique()
    match cell.method:
        case "the authors' number of pairs":
            model.set_params(itml__n_pairs=40 * C * (C - 1))
        case "1,000 pairs":
            model.set_params(itml__n_pairs=1000)
        case "20 pairs a row":
            model.set_params(itml__n_pairs=20 * len(y))
        case "gamma = 0.1":
            model.set_params(itml__gamma=0.1)
        case "gamma = 10":
            model.set_params(itml__gamma=10.0)
        case "gamma chosen on the training rows":
            halves = StratifiedKFold(2, shuffle=True, random_state=paper.SEED)
            model = GridSearchCV(model, {"itml__gamma": GAMMAS}, cv=halves)
        case "standardised columns":
            model.set_params(onehot=one_hot(scale=True))
        case _:
            raise ValueError(f"There is no setting {cell.method!r}.")
    return score(model, cell)


GRID = Grid("itml", compute, cells(paper.TABLES, SETTINGS, repeats=paper.REPEATS))


def main() -> None:
    GRID.run()
