"""Layouts of a matrix that both devices can multiply by, and the choice among them."""
