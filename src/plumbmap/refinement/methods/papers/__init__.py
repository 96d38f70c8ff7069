"""The methods of He et al. (2022) and their baselines."""
