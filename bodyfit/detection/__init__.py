"""Finding keypoints in pictures with a `Detector`, and telling whose they are."""
