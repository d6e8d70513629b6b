"""The recipe of `starter`, the model that comes with the package."""
