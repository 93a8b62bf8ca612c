"""Batched, padded solvers: optimal transport, linear assignment and quadratic assignment."""

from otgm.transport.assignment import hungarian, log_sinkhorn
from otgm.transport.distances import (
    Transport,
    cosine_cost,
    fused_gromov_wasserstein,
    gromov_wasserstein,
    wasserstein,
)
from otgm.transport.qap import blackbox_qap, solve_qap

__all__ = [
    "Transport",
    "blackbox_qap",
    "cosine_cost",
    "fused_gromov_wasserstein",
    "gromov_wasserstein",
    "hungarian",
    "log_sinkhorn",
    "solve_qap",
    "wasserstein",
]
