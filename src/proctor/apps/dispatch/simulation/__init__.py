"""This package simulates dispatch, on generated scenarios or on a user's trace."""
