"""What both estimators share: checks, the affinity, the start, the fitted attributes and `predict`."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from otgm.errors import OtgmError
from otgm.gwdr import affinities
from otgm.gwdr.affinities import Affinity
from otgm.gwdr.argument_checks import (
    as_count,
    as_floats,
    as_real,
    require_choice,
    require_dense_size,
    require_graph_size,
    require_plan_size,
)
from otgm.gwdr.coupling import hard_plan
from otgm.gwdr.losses import LOSSES, Loss
from otgm.gwdr.neighbours import nearest
from otgm.gwdr.operators import as_operator, undirected
from otgm.gwdr.precomputed import precomputed_affinity
from otgm.gwdr.projection import METRICS, Projection, dense_if_small, order_by_value
from otgm.gwdr.srgw import SOLVERS, Solution, twin_clusters

KERNELS = ("mds", "linear", "rbf")
AFFINITIES = ("heat", "entropic", *KERNELS, "precomputed")
VOTERS = 5


@dataclass(frozen=True)
class Problem:
    """The input of a fit. The affinity's rows, and so the solution's, are those of `table[order]`."""

    table: Any
    order: np.ndarray
    projection: Projection | None  # a precomputed affinity has no features
    affinity: Affinity
    loss: str
    clusters: int


class PlanEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """An estimator whose result is a transport plan. Subclasses set the parameters in `__init__`."""

    _graph_loss = "l2"  # what loss="auto" stands for on a precomputed graph

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.sparse = self._precomputed(), True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        """The cluster (rows,) of each new row: the vote of its five nearest fitted rows, by 1 / distance².

        With `affinity="precomputed"`, X holds the affinities (rows, N) to the fitted points, and a row joins
        the cluster in which it costs least.
        """
        return self._shares(X).argmax(axis=1)

    def _shares(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._assign(self._table(X, reset=False))

    def _table(self, X: Any, **checks: Any) -> Any:
        X = validate_data(self, X, dtype=np.float64, order="C", accept_sparse="csr", **checks)
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=True)
            X.sum_duplicates()
        return X if self._precomputed() else dense_if_small(X)

    def _precomputed(self) -> bool:
        return isinstance(self.affinity, str) and self.affinity == "precomputed"

    def _checked(self, X: Any) -> Any:
        """X in float64. Whatever can be refused is refused here, before any long computation."""
        if not isinstance(self.affinity, Affinity):
            require_choice("affinity", self.affinity, AFFINITIES)
        require_choice("metric", self.metric, METRICS)
        require_choice("loss", self.loss, ["auto", *LOSSES])
        require_choice("solver", self.solver, SOLVERS)
        if isinstance(self.init, str):
            require_choice("init", self.init, ["kmeans", "random"])
        for name, least in {"n_clusters": 1, "n_neighbors": 1, "n_init": 1, "max_iter": 0}.items():
            as_count(getattr(self, name), name, least)
        for name, least in {"perplexity": 1, "rank_decay": 0, "tol": 0}.items():
            as_real(getattr(self, name), name, min_val=least)
        if self.gamma is not None:
            as_real(self.gamma, "gamma", min_val=0, include_boundaries="neither")
        if self._precomputed() and hasattr(X, "columns") and hasattr(X, "index"):
            rows, columns = list(X.index), list(X.columns)
            if rows != columns and set(rows) == set(columns):
                raise OtgmError("The affinity's rows and columns are in different orders; pass X[X.index].")

        X = self._table(X, ensure_min_samples=2)
        points = X.shape[0]
        require_plan_size(points, int(self.n_clusters))
        if self.affinity in ("heat", "entropic"):
            require_graph_size(points)
        if self.solver == "pot" or self.masses is not None:
            require_dense_size(points, "POT's solver")
        if isinstance(self.affinity, Affinity):
            for size in len(self.affinity.coordinates), np.shape(self.affinity.matrix)[0]:
                if size != points:
                    raise OtgmError(f"The affinity has {size} points, but X has {points}.")
        return X

    def _problem(self, X: Any) -> Problem:
        X, clusters = self._checked(X), int(self.n_clusters)
        is_built_here = isinstance(self.affinity, str) and not self._precomputed()
        order = order_by_value(X) if is_built_here else np.arange(X.shape[0])
        if self._precomputed():
            projection = None
            affinity = precomputed_affinity(X, clusters, self._graph_loss)
        else:
            metric = "euclidean" if self.metric == "auto" and self.affinity in KERNELS else self.metric
            projection = Projection(X, metric, order)
            affinity = self._build_affinity(X, order, projection.points)
        loss = affinity.loss if self.loss == "auto" else self.loss
        return Problem(X, order, projection, affinity, loss, clusters)

    def _build_affinity(self, X: Any, order: np.ndarray, points: np.ndarray) -> Affinity:
        clusters = int(self.n_clusters)
        match self.affinity:
            case "heat":
                return affinities.heat_affinity(
                    points, clusters, int(self.n_neighbors), float(self.rank_decay)
                )
            case "entropic":
                return affinities.entropic_affinity(points, clusters, float(self.perplexity))
            case "mds":
                return affinities.mds_affinity(X[order])
            case "linear":
                return affinities.linear_affinity(X[order])
            case "rbf":
                return affinities.rbf_affinity(X[order], self.gamma and float(self.gamma))
        return replace(self.affinity, matrix=undirected(as_operator(self.affinity.matrix)))

    def _start(self, problem: Problem, random: np.random.RandomState) -> np.ndarray:
        shape = len(problem.order), problem.clusters
        if not isinstance(self.init, str):
            plan = as_floats(self.init, "plan `init`")
            is_plan = plan.shape == shape and np.isfinite(plan).all() and plan.min() >= 0
            if not is_plan or not plan.any(axis=1).all():
                raise OtgmError(f"init must be a plan of shape {shape}, with some mass in every row.")
            plan = plan[problem.order]
            for twins in twin_clusters(plan) if self.max_iter else []:  # no step would tell them apart
                share = plan[:, twins].sum(axis=1)
                plan[:, twins] = self._kmeans_plan(problem, len(twins), random, share) * share[:, None]
        elif self.init == "random":
            plan = random.uniform(size=shape)
        else:
            plan = self._kmeans_plan(problem, problem.clusters, random)
        return plan / (len(plan) * plan.sum(axis=1, keepdims=True))

    def _kmeans_plan(
        self,
        problem: Problem,
        clusters: int,
        random: np.random.RandomState,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        kmeans = KMeans(clusters, n_init=int(self.n_init), random_state=random)
        return hard_plan(
            kmeans.fit_predict(problem.affinity.coordinates, sample_weight=weights), 1.0, clusters
        )

    def _store(self, problem: Problem, solution: Solution) -> np.ndarray:
        """Set the fitted attributes, and return the order given to the clusters.

        Clusters that label no point go last, so that labels have no gaps, unless the user's `init` or
        `masses` gave the columns a meaning.
        """
        order = np.arange(problem.clusters)
        if isinstance(self.init, str) and self.masses is None:
            order = np.argsort(~np.isin(order, solution.plan.argmax(axis=1)), kind="stable")
        self.plan_ = solution.plan[np.ix_(np.argsort(problem.order), order)]
        self.labels_ = self.plan_.argmax(axis=1)
        self.masses_ = self.plan_.sum(axis=0)
        self.target_ = solution.target[np.ix_(order, order)]
        self.objectives_ = np.array(solution.objectives)
        self.n_iter_ = len(solution.objectives)
        self.converged_ = bool(solution.converged)
        self._assign: CheapestCluster | NeighbourVote = (
            CheapestCluster(self.plan_, self.target_, LOSSES[problem.loss])
            if problem.projection is None
            else NeighbourVote(problem.projection, problem.table, self.labels_, problem.clusters)
        )
        if not solution.converged:
            message = f"{type(self).__name__} had not converged after max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return order


class NeighbourVote:
    """The nearest fitted rows vote with weights 1 / distance², so a fitted row keeps its own label."""

    def __init__(self, projection: Projection, table: Any, labels: np.ndarray, clusters: int) -> None:
        self.projection, self.labels, self.clusters = projection, labels, clusters
        # Not `projection.points`, which a randomised PCA gives only nearly as it gives later rows.
        self.points = projection(table)

    def __call__(self, table: Any) -> np.ndarray:
        distances, voters = nearest(self.points, self.projection(table), min(VOTERS, len(self.labels)))
        weights = (
            np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0) ** 2
        )
        shares = np.zeros((len(voters), self.clusters))
        np.add.at(shares, (np.arange(len(voters))[:, None], self.labels[voters]), weights)
        return shares / shares.sum(axis=1, keepdims=True)


class CheapestCluster:
    """With affinities c to the fitted points, join the used cluster k of least Σ L(c_j, B_kl) T_jl."""

    def __init__(self, plan: np.ndarray, target: np.ndarray, loss: Loss) -> None:
        self.pull, self.push = plan @ loss.g(target), loss.f2(target) @ plan.sum(axis=0)
        self.push[~np.isin(np.arange(len(target)), plan.argmax(axis=1))] = np.inf

    def __call__(self, affinities: Any) -> np.ndarray:
        cheapest = (self.push - affinities @ self.pull).argmin(axis=1)
        return (cheapest[:, None] == np.arange(len(self.push))).astype(float)
