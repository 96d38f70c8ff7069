"""The floods and sites that are left out together, by the recipe and by the benchmark.

Floods of one region are in different folds, as a new flood may have neighbours among those that the model knows.
"""

FOLDS = (
    ("USA", "Nigeria", "plain", "bay"),
    ("Paraguay", "Pakistan", "town"),
    ("India", "Spain", "sea"),
    ("Ghana", "Mekong", "woods"),
    ("Sri-Lanka", "Somalia", "scrub"),
)
