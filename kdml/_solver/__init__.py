"""The LMNN loss, its three solvers and the proof of its optimum.

The symbols are the papers': there are n rows of d columns, M = L'L is the metric, row j is a target
of row i with weight eta_ij, and row l, of another class, is a possible impostor. D_ij is the
squared distance under M, and C is the pull matrix, which the book calls W.

Read the first module of each line, and the others when you need their detail.

- The problem: `problem`, with `targets`, and `triplets` for when there are no classes.
- Its loss: `loss`, with `value`, `sums` and `compiled`.
- The search for impostors: `impostors`, with `working_set` and `schedule`.
- What the solvers share: `solving`, with `whitening`, `certificate` and `solution`.
- The solvers: `lbfgs`, with `wide` for many columns; then `subgradient` and `sdp`.
- A whole fit: `passes`, with `starts` and `low_rank`.
- A metric for each cluster: `multi_metric`, with `cluster_loss` and `sheets`.
"""
