"""This package makes nodes of users' executors, including those of Dask and Ray."""
