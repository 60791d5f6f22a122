"""This package holds the planning tasks, their environment, and the requests that they train on."""
