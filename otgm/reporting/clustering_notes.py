"""Captions of the clustering tables: how the protocols were read and how the settings were chosen."""

ARI_NOTE = (
    "The poster states the kernel (mds) and uniform weights; the rest is our reading: test splits, pixels in "
    "[0, 1], as many clusters as classes and the L2 loss."
)
GWDR_NOTE = "Neighbour embedding in two dimensions, fused with a feature cost, on 50 principal components."
