"""The mathematics of the two papers, as functions of arrays. The book's chapters import it.

The estimators `kdml.DensityFeatures`, `kdml.LMNN` and `kdml.KDML` check their input and then call
these functions, which check nothing. A table is an array of floats, and classes are the codes 0 to
C - 1. The numbers below are those of the equations in He, Chen and Chen (2013).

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

The other names fill gaps that the paper leaves. `neighbor_shares` is the rule for ties, which
`target_weights`, `majority_vote` and `knn_predict` follow. `whiten` and `lower_bound` are the
solvers' change of coordinates and their certificate. `TrainingLoss` and `HeldOutLoss` are the two
readings of Algorithm 1. A column with more than `MAX_NODES` distinct values is binned.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
