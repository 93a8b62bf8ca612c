"""Clustering and dimension reduction with semi-relaxed Gromov-Wasserstein (arXiv 2310.03398)."""

from otgm.gwdr.affinities import Affinity
from otgm.gwdr.estimators import GWDR, SRGWClustering
from otgm.gwdr.operators import Factor
from otgm.gwdr.srgw import Solution, solve_srgw

__all__ = ["GWDR", "Affinity", "Factor", "SRGWClustering", "Solution", "solve_srgw"]
