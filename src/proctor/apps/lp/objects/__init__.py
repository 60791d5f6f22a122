"""This package reads and edits the models that modelling tools hold in memory. Each tool is imported on
use."""
