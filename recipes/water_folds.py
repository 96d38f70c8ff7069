"""The floods and sites that are left out together, by the recipe and by the benchmark."""

FOLDS = (
    ("USA", "Ghana", "Somalia", "Nigeria", "plain", "town"),
    ("Paraguay", "Mekong", "Pakistan", "sea", "woods"),
    ("India", "Spain", "Sri-Lanka", "bay", "scrub"),
)
