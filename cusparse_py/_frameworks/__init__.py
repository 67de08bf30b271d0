"""Gradients and tracing in other frameworks. None is imported until its arrays are passed."""
