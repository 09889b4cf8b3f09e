"""Certificates by randomized smoothing (Cohen et al., 2019)."""
