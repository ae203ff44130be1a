"""Prints the coefficients in std-ext/cpu/src/math.rs, highest power first."""

import math
from collections.abc import Callable

import numpy as np

Function = Callable[[float], float]


def fit(target: Function, weight: Function, low: float, high: float, degree: int) -> list[float]:
    """Nearly minimises the greatest weighted error, by reweighted least squares."""
    points = (low + high) / 2 + (high - low) / 2 * np.cos(np.linspace(0.001, np.pi - 0.001, 2000))
    values, weights = (np.array([f(x) for x in points]) for f in (target, weight))
    basis, emphasis = np.vander(points, degree + 1), np.ones_like(points)
    for _ in range(200):
        scale = weights * np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(basis * scale[:, None], values * scale)[0]
        emphasis *= np.abs(basis @ coefficients - values) * weights + 1e-30
        emphasis /= emphasis.sum()
    return [float(np.float32(coefficient)) for coefficient in coefficients]


def tail(t: float) -> float:
    return math.erfc(t / math.sqrt(2)) / 2


def main() -> None:
    half = math.log(2) / 2
    fits = {
        "EXPM1": fit(lambda r: (math.expm1(r) - r) / r**2, abs, -half, half, 4),
        "ATANH": fit(lambda z: (2 * math.atanh(z**0.5) / z**0.5 - 2) / z, abs, 0, 0.03, 2),
        "ERF_NEAR": fit(lambda z: math.erf(z**0.5) / z**0.5 - 1, lambda _: 1, 0, 1, 6),
        "LOG_ERFC": fit(lambda t: math.log(math.erfc(t)), math.erfc, 1, 4, 6),
        "LOG_TAIL": fit(lambda t: math.log(tail(t)), lambda t: tail(t) + 2e-5, 0, 6, 8),
    }
    for name, coefficients in fits.items():
        listed = ", ".join(str(np.float32(coefficient)) for coefficient in coefficients)
        print(f"const {name}: [f32; {len(coefficients)}] = [{listed}];")


if __name__ == "__main__":
    main()
