"""Priors: their draws, and their map to independent standard normals."""
