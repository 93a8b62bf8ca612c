import numpy as np
from made_up_runs import MadeUpRuns


def test_the_table_says_where_leiden_wins_and_how_many_clusters_it_found(tmp_path):
    runs = MadeUpRuns(tmp_path)
    for dataset, ari in {"digits": 90, "coil-20": 70}.items():
        runs.clustering("ari", dataset, "kmeans", {("none", 10, "ari"): 80})
        runs.clustering("ari", dataset, "leiden", {("knn", 10, "ari"): ari})
    for cell in runs.cells:
        clusters = 14 if cell["dataset"] == "digits" else 20 + cell["seed"]
        np.savez(tmp_path / cell["folders"]["cluster"] / "labels.npz", format=1, knn_10=np.arange(clusters))
    runs.report()
    note = "found: digits 14; coil-20 20 to 22. It has the best mean of this run on digits."
    assert note in runs.text("tables/ari.md")
