"""From a file as people save it to a typed DataFrame.

A file goes through four stages. `files` makes a `grid` of cells, through `text`, `workbook` or
`parquet`. `layout` finds the table in the grid. `columns` tells what each column holds, and
`styles` how its numbers and dates are written. `read` puts these together.

Nothing here prints. Each guess becomes a `Note`, and where a guess would not be safe the result
is a `ReadError`. Both carry the options that bear on them, for each front end to spell.
"""

from kdml._io.options import STYLE_KEY, ReadOptions
from kdml._io.read import TrainingFile, read_new, read_training
from kdml._io.table import ROW

__all__ = ["ROW", "STYLE_KEY", "ReadOptions", "TrainingFile", "read_new", "read_training"]
