"""A fit in a gait lab's terms: anatomical segments, joint angles and gait events."""
