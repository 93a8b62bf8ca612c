"""Captions of the clustering tables: how the protocols were read and how the settings were chosen."""

from otgm.evaluation.notes import Note

POSTER_NOTE = Note(
    "The mds rows follow the GWDR poster, which states the kernel (twice the centred Gram matrix) and "
    "uniform weights. The rest is the otgm suite's reading: the L2 loss, a start from one k-means run on "
    "the kernel's rows and, on its data sets, test splits, pixels in [0, 1] and as many clusters as classes. "
    "Of the readings tried this one came closest to the poster's figures, and none gave them all.",
    "The MDS rows follow the otgm suite's reading of the GWDR poster; the others are not the poster's.",
)
ADDITIONS_NOTE = (
    "The other rows use at most 50 principal components, and k-means 10 restarts. Plain k-means and spectral "
    "clustering take the Euclidean distance. The heat kernel has one setting for all data sets (10 "
    "neighbours weighted by 1/rank², cosine distance for images), chosen without labels as the most stable "
    "under subsampling, among candidates that earlier trials with labels had suggested. srGWB on it starts "
    "from the kmeans/heat row, so the difference between those two rows is all that the Gromov-Wasserstein "
    "step adds."
)
LEIDEN_NOTE = Note(
    "Leiden alone is not told the number of clusters. It maximises modularity at resolution 1 on the heat "
    "kernel's 10 neighbours, which it weighs alike, since the weights by rank would fragment its clusters.",
    "Leiden alone is not told the number of clusters.",
)
DIFFERENCES_NOTE = (
    "The measured mean minus the published one, and in brackets the poster's deviation over its seeds."
)
GWDR_NOTE = Note(
    "Neighbour embedding in two dimensions at the paper's perplexity (50) and fusion weight (0.5), on at "
    "most 50 principal components. The paper starts from a random plan and this one from a spectral "
    "clustering. Cluster-then-embed is that start with its plan held fixed, so it shows what GWDR adds. "
    "Embed-then-cluster is t-SNE followed by k-means. The silhouette is that of the prototypes, weighted by "
    "mass and labelled by their majority class, so it is 100 when no two share a class; without labels it is "
    "that of the clusters among the points. NMI and ARI follow a k-means of the prototypes into as many "
    "groups as there are classes.",
    "GWDR starts from a spectral clustering, where its paper starts at random.",
)
PROTOTYPES_NOTE = Note.in_full(
    "A prototype's area is its mass. Where the data have labels, its colour gives its majority class."
)
VARIANT_NOTES = {
    "gwdr-random": "The method gwdr-random starts from a random plan, as the paper does.",
    "gwdr-pca": "The method gwdr-pca takes PCA's linear kernel, the L2 loss and a k-means start.",
    "gwdr-kernel-pca": "The method gwdr-kernel-pca takes a Gaussian kernel (γ = 1 / total variance; beyond "
    "10,000 points, Nyström's approximation), the L2 loss and a k-means start.",
}
