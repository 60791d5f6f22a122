"""This package holds the recipes that train the surrogate and the acquisition policy."""
