"""Plots, scenes, VTK files and reports."""
