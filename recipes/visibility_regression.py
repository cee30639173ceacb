"""Tang et al.'s quadratic in saturation and contrast, on a real daytime camera (minutes)."""

from visibility_sites import study

if __name__ == "__main__":
    study("highway", "regression")
