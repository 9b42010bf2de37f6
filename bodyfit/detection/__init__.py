"""From video to keypoints, and whose they are."""
