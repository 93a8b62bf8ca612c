"""`otgm place` and `otgm.Placer`: a few labelled images in, keypoints on any others out."""
