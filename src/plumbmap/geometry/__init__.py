"""Arrays of shapes. No files and no torch."""
