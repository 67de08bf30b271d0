"""Layouts that serve both devices, and the tuner that chooses among all layouts."""
