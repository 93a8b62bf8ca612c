import numpy as np
import pytest
from scipy.sparse.linalg import eigsh
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from otgm.errors import OtgmError
from otgm.gwdr import GWDR, SRGWClustering
from otgm.gwdr.graphs import neighbour_graph
from otgm.gwdr.heat_kernel import doubly_stochastic
from otgm.gwdr.large_spectrum import refined_eigenpairs
from otgm.gwdr.neighbours import nearest_others, recall

DIGITS = load_digits().data + np.random.default_rng(0).normal(0, 0.01, (1797, 64))


@pytest.fixture
def counted_as_large(monkeypatch):
    monkeypatch.setattr("otgm.gwdr.neighbours.EXACT_POINTS", 100)
    monkeypatch.setattr("otgm.gwdr.heat_kernel.LARGE_GRAPH", 100)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1, 1e9)])
def test_the_index_finds_most_neighbours_in_any_units(counted_as_large, scale, offset):
    distances, found = nearest_others(DIGITS * scale + offset, 15)
    assert recall(found, NearestNeighbors(n_neighbors=15).fit(DIGITS).kneighbors()[1]) > 0.95
    true_distances = np.linalg.norm(DIGITS[found] - DIGITS[:, None], axis=2)
    np.testing.assert_allclose(distances / scale, true_distances, rtol=1e-3)
    assert distances.min() > 0


def test_the_refined_spectrum_is_that_of_lanczos():
    graph = doubly_stochastic(neighbour_graph(np.random.default_rng(0).random((3000, 2)), 10, 1))
    values, vectors = refined_eigenpairs(graph, 10)
    exact_values, exact_vectors = eigsh(graph, 10, which="LA")
    np.testing.assert_allclose(1 - values, 1 - exact_values[::-1], rtol=0.05, atol=1e-4)
    assert np.linalg.norm(exact_vectors[:, -6:].T @ vectors, axis=1).min() > 0.99


@pytest.mark.parametrize("estimator", [SRGWClustering, GWDR])
def test_the_path_for_large_tables_finds_the_same_clusters(request, estimator):
    exact = estimator(10, random_state=0).fit_predict(DIGITS)
    request.getfixturevalue("counted_as_large")
    assert adjusted_rand_score(exact, estimator(10, random_state=0).fit_predict(DIGITS)) > 0.9


def test_more_rows_than_the_limit_are_refused():
    with pytest.raises(OtgmError, match="past the limit of 2,000,000"):
        SRGWClustering(2).fit(np.zeros((2_000_001, 1)))
