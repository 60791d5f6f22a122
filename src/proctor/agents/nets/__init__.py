"""The networks, normalisers and optimiser that agents are built from."""
