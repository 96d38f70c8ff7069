"""Tensors in, logits out. Nothing here knows geography."""
