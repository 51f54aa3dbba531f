"""The answers of `kdml.paper`, fast: the searches, the compiled sums and the certified loops.

The symbols are the papers': there are n rows of d columns, M = L'L is the metric, row j is a target
of row i with weight eta_ij, and row l, of another class, is a possible impostor. D_ij is the
squared distance under M, and C is the pull matrix, which the book calls W.

Read the first module of each line, and the others when you need their detail.

- A whole fit: `passes`, with `solve`, `run` and `low_rank`.
- The solvers: `lbfgs`, with `wide` for many columns; `drivers` runs the two of `kdml.paper`.
- Faster sums of the push: `push`, with `sums` and `kernels`.
- The searches: `search` for impostors, with `schedule`, and `nearest` for targets. Both
  scan `blocks` of pairs with `screen`.
- A metric for each cluster: `multi_metric`, with `cluster_push` and `sheets`.
- ITML's inner loop: `sweep`.
"""
