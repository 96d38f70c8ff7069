"""The public functions: files in, run folder out."""
