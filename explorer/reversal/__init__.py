"""The reverse attack of Mao et al. (2021)."""
