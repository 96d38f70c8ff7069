"""Our method; `papers` has the published ones."""
