"""Translates PTX, the portable assembly that NVRTC emits, to C for the host."""
