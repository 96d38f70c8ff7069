"""A model and its file, its input channels, the domain check, and the packaged weights."""
