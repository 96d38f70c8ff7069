"""From a model and a scene to layers of bytes: one tile, one scene, and the blocks in between."""
