"""Refit the coefficients in `jaxbandits/numerics/samplers.py`. Run: python scripts/fit_gamma.py

With s = shape^-1/2 and u = s z, Temme's expansion of the gamma quantile has the form
log(gamma / shape) = F0(u) + s^2 F1(u) + s^4 F2(u) + ..., and each F needs fewer terms.
Lawson's reweighting turns least squares into a minimax fit of the error in z.
"""

import numpy as np
from scipy import special

DEGREES = (14, 12, 8, 2)
LARGEST_Z = 6.7  # the normal sampler's reach
TIGHT_Z = 5.05  # past this, a hundred times the error is allowed
SCALE = 4.0  # the polynomials are in u / SCALE, which keeps their coefficients moderate


def exact(z, s):
    shape = s**-2.0
    lower = special.gammaincinv(shape, special.ndtr(z))
    upper = special.gammainccinv(shape, special.ndtr(-z))
    return np.log(np.where(z < 0, lower, upper) / shape)


def fit():
    grid = np.meshgrid(np.linspace(-LARGEST_Z, LARGEST_Z, 269), np.linspace(0.02, 1, 50))
    z, s = (axis.ravel() for axis in grid)
    slope = (exact(z + 1e-3, s) - exact(z - 1e-3, s)) / 2e-3
    allowed = slope * np.where(np.abs(z) <= TIGHT_Z + 1e-3, 1, 100)
    # F0(u) = u + O(u^2) is fixed, so that the map is exact as the shape grows.
    terms = [(j, i) for j, top in enumerate(DEGREES) for i in range(0 if j else 2, top + 1)]
    basis = np.array([(z * s / SCALE) ** i * s ** (2 * j) / allowed for j, i in terms]).T
    target = (exact(z, s) - z * s) / allowed
    weight = np.ones(len(target))
    for _ in range(60):
        solution = np.linalg.lstsq(basis * weight[:, None] ** 0.5, target * weight**0.5)[0]
        error = np.abs(basis @ solution - target)
        weight = weight * error / (weight * error).mean() + 1e-9
    found = dict(zip(terms, solution, strict=True)) | {(0, 0): 0.0, (0, 1): SCALE}
    rows = [[found[j, i] for i in range(top + 1)] for j, top in enumerate(DEGREES)]
    return rows, error.max()


if __name__ == "__main__":
    rows, error = fit()
    for row in rows:
        print("    (" + ", ".join(f"{c:.8e}" for c in row) + "),")
    print(f"# largest error in z: {error:.1e}")
