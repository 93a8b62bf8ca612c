from made_up_runs import MadeUpRuns


def test_the_table_says_where_leiden_wins_and_how_many_clusters_it_found(tmp_path):
    runs = MadeUpRuns(tmp_path)
    for dataset, ari in {"digits": 90, "coil-20": 70}.items():
        runs.clustering("ari", dataset, "kmeans", {("none", 10, "ari"): 80})
        runs.clustering("ari", dataset, "leiden", {("knn", 10, "ari"): ari})
        for seed in (0, 1, 2):
            clusters = 14 if dataset == "digits" else 20 + seed
            runs._folder("cluster", ["ari", dataset, "leiden", seed], clusters_used={"knn_10": clusters})
    runs.report()
    note = "found: digits 14; coil-20 20 to 22. It has the best mean of this run on digits."
    assert note in runs.text("tables/ari.md")
