"""The square frame in which every object is seen, and how many keypoints it may hold."""

FRAME = 256
MAX_KEYPOINTS = 256
