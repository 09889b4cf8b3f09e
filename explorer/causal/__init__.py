"""Per-patch causal effects, after Ren, Wang and He (2022)."""
