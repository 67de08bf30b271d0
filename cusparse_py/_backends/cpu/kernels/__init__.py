"""Products written in vector instructions. Importing any of these modules imports Numba.

Numba's cache watches only a kernel's own file: after editing another, delete `__pycache__`.
"""
