"""The built-in terms of the loss."""

PRESETS = {
    "default": (
        "markers.MarkerTerm",
        "keypoints.KeypointTerm",
        "collision.CollisionTerm",
        "body_prior.BodyPriorTerm",
        "hand_prior.HandPriorTerm",
        "temporal.TemporalTerm",
        "depth.DepthTerm",
        "floor.FloorTerm",
    ),
    "paper": (
        "markers.PaperMarkerTerm",
        "keypoints.PaperKeypointTerm",
        "collision.PaperCollisionTerm",
        "body_prior.PaperBodyPriorTerm",
        "hand_prior.PaperHandPriorTerm",
        "temporal.PaperTemporalTerm",
    ),
}
"""Each preset's terms, as a module of `fitting.terms` and a class. By name, so that checking options loads no JAX."""
SILHOUETTE = "silhouette"
"""The one term that acts only in calibration."""
TERMS = (*dict.fromkeys(entry.partition(".")[0] for entries in PRESETS.values() for entry in entries), SILHOUETTE)
"""The names of the lambdas, which are those of the modules and that one."""
