"""Props: finding the markers that are on a rigid object and not on a body, and the object's pose in each frame."""
