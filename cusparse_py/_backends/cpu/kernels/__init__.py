"""Products written in vector instructions. Importing any of these modules imports Numba."""
