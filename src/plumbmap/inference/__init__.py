"""From a model and a scene to layers, polygons and areas."""
