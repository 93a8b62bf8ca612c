"""What both estimators share: checks, the affinity, the start and the fitted attributes."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import validate_data

from otgm.errors import OtgmError
from otgm.gwdr import affinities
from otgm.gwdr.affinities import Affinity
from otgm.gwdr.coupling import hard_plan
from otgm.gwdr.losses import LOSSES
from otgm.gwdr.operators import require_dense_size
from otgm.gwdr.srgw import SOLVERS, Solution, require_choice

AFFINITIES = ("heat", "entropic", "mds", "linear", "rbf", "precomputed")
MAX_PLAN_ENTRIES = 50_000_000  # the solver holds about eight arrays of the plan's size: 3.2 GB


def require_plan_size(points: int, clusters: int) -> None:
    if clusters > points:
        raise OtgmError(f"There are more clusters than points: {clusters} clusters, n_samples={points}.")
    if points * clusters > MAX_PLAN_ENTRIES:
        raise OtgmError(
            f"A plan of {points:,} points × {clusters:,} clusters is past the limit of {MAX_PLAN_ENTRIES:,} "
            "entries. Use fewer clusters or fewer points."
        )


class PlanEstimator(ClusterMixin, BaseEstimator):
    """An estimator whose result is a transport plan. Subclasses set the parameters in `__init__`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = self._precomputed()
        return tags

    def _precomputed(self) -> bool:
        return isinstance(self.affinity, str) and self.affinity == "precomputed"

    def _checked(self, X: Any) -> Any:
        """X in float64. Whatever can be refused is refused here, before any long computation."""
        if not isinstance(self.affinity, Affinity):
            require_choice("affinity", self.affinity, AFFINITIES)
        require_choice("metric", self.metric, affinities.METRICS)
        require_choice("loss", self.loss, ["auto", *LOSSES])
        require_choice("solver", self.solver, SOLVERS)
        if isinstance(self.init, str):
            require_choice("init", self.init, ["kmeans", "random"])
        for name, least in {"n_clusters": 1, "n_neighbors": 1, "n_init": 1, "max_iter": 0}.items():
            check_scalar(getattr(self, name), name, Integral, min_val=least)
        check_scalar(self.perplexity, "perplexity", Real, min_val=1)
        check_scalar(self.rank_decay, "rank_decay", Real, min_val=0)
        check_scalar(self.tol, "tol", Real, min_val=0)
        if self.gamma is not None:
            check_scalar(self.gamma, "gamma", Real, min_val=0, include_boundaries="neither")

        formats = "csr" if self._precomputed() else False
        X = validate_data(self, X, dtype=np.float64, accept_sparse=formats, ensure_min_samples=2)
        points = X.shape[0]
        require_plan_size(points, self.n_clusters)
        if self.solver == "pot" or self.masses is not None:
            require_dense_size(points, "POT's solver")
        if isinstance(self.affinity, Affinity) and len(self.affinity.coordinates) != points:
            raise OtgmError(f"The affinity has {len(self.affinity.coordinates)} points, but X has {points}.")
        return X

    def _loss(self, affinity: Affinity) -> str:
        return affinity.loss if self.loss == "auto" else self.loss

    def _build_affinity(self, X: Any) -> Affinity:
        match self.affinity:
            case "heat":
                points = affinities.principal_components(X, self.metric)
                return affinities.heat_affinity(points, self.n_clusters, self.n_neighbors, self.rank_decay)
            case "entropic":
                points = affinities.principal_components(X, self.metric)
                return affinities.entropic_affinity(points, self.n_clusters, self.perplexity)
            case "mds":
                return affinities.mds_affinity(X)
            case "linear":
                return affinities.linear_affinity(X)
            case "rbf":
                return affinities.rbf_affinity(X, self.gamma)
            case "precomputed":
                return affinities.given_affinity(X, self.n_clusters)
        return self.affinity

    def _start(self, affinity: Affinity, random: np.random.RandomState) -> np.ndarray:
        shape = len(affinity.coordinates), self.n_clusters
        if not isinstance(self.init, str):
            plan = np.asarray(self.init, dtype=float)
            if plan.shape != shape or not plan.any(axis=1).all():
                raise OtgmError(f"init must be a plan of shape {shape}, with some mass in every row.")
        elif self.init == "random":
            plan = random.uniform(size=shape)
        else:
            kmeans = KMeans(self.n_clusters, n_init=self.n_init, random_state=random)
            plan = hard_plan(kmeans.fit_predict(affinity.coordinates), 1.0, self.n_clusters)
        return plan / (len(plan) * np.abs(plan).sum(axis=1, keepdims=True))

    def _store(self, solution: Solution) -> np.ndarray:
        """Set the fitted attributes, and return the order given to the clusters.

        Clusters that label no point go last, so that labels have no gaps, unless the user's `init` or
        `masses` gave the columns a meaning.
        """
        order = np.arange(self.n_clusters)
        if isinstance(self.init, str) and self.masses is None:
            order = np.argsort(~np.isin(order, solution.plan.argmax(axis=1)), kind="stable")
        self.plan_ = solution.plan[:, order]
        self.labels_ = self.plan_.argmax(axis=1)
        self.masses_ = self.plan_.sum(axis=0)
        self.target_ = solution.target[np.ix_(order, order)]
        self.objectives_ = np.array(solution.objectives)
        self.n_iter_ = len(solution.objectives)
        self.converged_ = bool(solution.converged)
        if not solution.converged:
            message = f"{type(self).__name__} had not converged after max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return order
