"""The loop of rounds, and the methods that plug into it."""
