"""The mathematics of LMNN and KDML, as functions of arrays. The book's chapters import it.

It holds both methods in full, on NumPy and SciPy (and cvxpy for the exact solver). The estimators
`kdml.DensityFeatures`, `kdml.LMNN` and `kdml.KDML` check their input, and then use these functions
with faster sums and searches. The functions take theirs on trust: a table is an array of floats,
and classes are the codes 0 to C - 1. Read the files in the order of the chapters.

1. Neighbours and metrics: `metric`, `ties`.
2. Density features: `counts`, `densities`, `feature_maps`.
3. LMNN: `targets`, `problem`, `loss`, `sdp`, `subgradient`, `whitening` and `solving`, which puts
   them together. `certificate` proves how near the optimum they come (chapter 12).
4. The bandwidths: `bandwidth`, `criteria`.
5. Rivals and relatives: `bregman` for ITML, and `energy` for the rule of chapter 8.
6. Beyond the papers: `retrieval` scores a distance as a search engine would, by `recall_at_k` and
   its relatives (chapter 13).

This runs all of KDML on two columns, of which the first sets the class and the second is noise:

>>> import numpy as np
>>> X = np.random.default_rng(0).random((40, 2))
>>> y = (np.sin(12 * X[:, 0]) > 0).astype(int)
>>> densities = Densities(X, y, n_classes=2, categorical=np.array([False, False]))
>>> phi = FeatureMap(densities, kind="S", raw_weight=0)
>>> criterion = TrainingLoss(phi, PlainLMNN(tol=0.1), X, y)
>>> start = densities.silverman()
>>> *_, (h, loss) = learn_bandwidths(criterion, start, max_rounds=2)
>>> print(h[0] < start[0])  # the wave needs a narrower kernel
True
>>> solution = solve(make_problem(phi.features(X, h), y))
>>> print(solution.gap <= 0.01)
True

The numbers below are those of the equations in He, Chen and Chen (2013).

==================  =========================================  ================================
Equations           What they define                           Name
==================  =========================================  ================================
3                   A metric and its map                       `psd_root`
4, 25, 29           LMNN's loss                                `make_problem`, `objective`
U1                  ITML's objective                           `bregman_projections`
6, 12, 19 to 21     Class probabilities, given one column      `Densities.estimate`
7 to 10, 22, 23     The three feature maps                     `Densities.features`
11, 13              The distance between features              `distance_blocks`
26                  Silverman's bandwidth                      `Densities.silverman`
27                  The pull                                   `pull_matrix`
28                  The push, with the gradient in M           `Loss`
30, 31, 33          The gradient in the rows                   `row_gradient`
32                  The triples that are active                `count_active`
34                  The gradient in the bandwidths             `bandwidth_gradient`
35                  A training row's features                  `Densities.features`
36, 37              Their slopes in the bandwidth              `Densities.slopes`
Algorithm 1         The bandwidths and the metric, by turns    `learn_bandwidths`
==================  =========================================  ================================

`solve` minimises equation 4, and `PlainLMNN` does so for Algorithm 1, on a `FeatureMap`'s features.
The other names fill gaps that the paper leaves. `neighbor_shares` is the rule for ties, which
`target_weights`, `majority_vote` and `knn_predict` follow. `whiten` and `lower_bound` are the
solvers' change of coordinates and their certificate. `TrainingLoss` and `HeldOutLoss` are the two
readings of Algorithm 1. A column with more than `MAX_NODES` distinct values is binned.
"""

from kdml.paper.bandwidth import bandwidth_gradient, learn_bandwidths
from kdml.paper.bregman import bregman_projections
from kdml.paper.certificate import lower_bound
from kdml.paper.counts import MAX_NODES
from kdml.paper.criteria import HeldOutLoss, TrainingLoss
from kdml.paper.densities import Densities
from kdml.paper.feature_maps import FeatureMap
from kdml.paper.loss import Loss, count_active, objective, pull_matrix, row_gradient
from kdml.paper.metric import distance_blocks, psd_root
from kdml.paper.problem import make_problem
from kdml.paper.retrieval import recall_at_k
from kdml.paper.solving import PlainLMNN, solve
from kdml.paper.targets import target_weights
from kdml.paper.ties import knn_predict, majority_vote, neighbor_shares
from kdml.paper.whitening import whiten

__all__ = [
    "MAX_NODES",
    "Densities",
    "FeatureMap",
    "HeldOutLoss",
    "Loss",
    "PlainLMNN",
    "TrainingLoss",
    "bandwidth_gradient",
    "bregman_projections",
    "count_active",
    "distance_blocks",
    "knn_predict",
    "learn_bandwidths",
    "lower_bound",
    "majority_vote",
    "make_problem",
    "neighbor_shares",
    "objective",
    "psd_root",
    "pull_matrix",
    "recall_at_k",
    "row_gradient",
    "solve",
    "target_weights",
    "whiten",
]
