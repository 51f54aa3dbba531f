"""The paper's Table 2: seven methods on seven tables, under two protocols (notebook 08)."""

from kdml._study import paper, results, stats
from kdml._study.grid import Grid
from kdml._study.splits import Cell, cells, held_out_error


def compute(cell: Cell) -> dict[str, float]:
    return {"error": held_out_error(paper.model(cell.method), cell)}


GRID = Grid("table2", compute, cells(paper.TABLES, paper.METHODS, paper.PROTOCOLS, paper.REPEATS))


def main() -> None:
    results.write_table("table2", stats.summarise(GRID.run()), "%.2f")
