"""The part of a multi-metric LMNN problem that one cluster's metric measures (chapter 5).

The distance from row i to row j is measured with the metric of j's cluster. So a cluster needs
only its own rows, its *members*, and the *anchors*: the rows that have a target or an impostor
among them. A *sheet* lists the anchors and then the members, so a row may be on it twice. Only
the anchors have targets and margins there, and then LMNN's loops apply to a sheet as they are.
"""

from dataclasses import dataclass, replace

import numpy as np

from kdml._solver.blocks import Block, class_blocks
from kdml.paper.problem import Problem


@dataclass(frozen=True)
class Sheet:
    """One cluster's anchors and members, and the pairs between them by their places here."""

    anchors: np.ndarray  # (n_anchors,) sorted rows of the problem
    members: np.ndarray  # (n_members,) the same
    anchor_targets: np.ndarray  # which of the problem's target pairs start at an anchor
    starts: np.ndarray  # (n_anchors + n_members + 1,) where each row's begin among those
    member_targets: np.ndarray  # which of the problem's target pairs end at a member
    target_pairs: np.ndarray  # (len(member_targets), 2) those pairs
    impostor_pairs: np.ndarray | None  # (m, 2) the working set; None stands for all pairs

    @property
    def rows(self) -> np.ndarray:
        """The problem's row at each place of the sheet."""
        return np.r_[self.anchors, self.members]


def make_sheet(problem: Problem, members: np.ndarray, impostors: np.ndarray | None) -> Sheet:
    """Lay out a cluster's sheet.

    Parameters
    ----------
    problem : Problem
    members : ndarray of shape (n_members,)
        The cluster's rows, sorted.
    impostors : ndarray of shape (m, 2) or None
        Pairs of a row and a member, by their places on the *full* sheet, on which all n rows of
        the problem are anchors. None asks for that sheet.
    """
    n = len(problem.X)
    i, j = problem.target_pairs()
    member_targets = np.flatnonzero(np.isin(j, members))
    targets = np.c_[i[member_targets], n + np.searchsorted(members, j[member_targets])]

    kept = np.ones(n + len(members), dtype=bool)
    if impostors is not None:
        kept[:n] = False
        kept[targets[:, 0]] = True
        kept[impostors[:, 0]] = True
    place = np.cumsum(kept, dtype=np.int32) - 1
    anchors = np.flatnonzero(kept[:n])
    n_targets = np.r_[np.diff(problem.targets.indptr)[anchors], np.zeros_like(members)]
    return Sheet(
        anchors=anchors,
        members=members,
        anchor_targets=np.flatnonzero(kept[i]),
        starts=np.r_[0, n_targets.cumsum()],
        member_targets=member_targets,
        target_pairs=place[targets],
        impostor_pairs=None if impostors is None else place[impostors],
    )


def sheet_blocks(problem: Problem, members: np.ndarray, size: int) -> list[Block]:
    """Cut the full sheet's anchors into blocks, each with the members of other classes.

    Parameters
    ----------
    problem : Problem
    members : ndarray of shape (n_members,)
        The cluster's rows, sorted.
    size : int
        The most anchors in a block.
    """

    def members_in(span: slice) -> slice:
        start, stop = len(problem.X) + np.searchsorted(members, [span.start, span.stop])
        return slice(int(start), int(stop))

    # Classes that have no member here meet the same impostors, so they can share their blocks.
    merged = np.where(np.isin(problem.y, problem.y[members]), problem.y, -1)
    return [
        Block(block.anchors, members_in(block.before), members_in(block.after))
        for block in class_blocks(replace(problem, y=merged), size)
    ]
