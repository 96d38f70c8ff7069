"""The output folder of a command, and its record."""
