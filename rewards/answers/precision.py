"""Sets up the high-precision arithmetic in which values are compared."""

import mpmath

MATH = mpmath.mp.clone()
MATH.dps = 300
EPSILON = MATH.mpf(10) ** -200
