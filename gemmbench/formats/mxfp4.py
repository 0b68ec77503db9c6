"""MXFP4: E2M1 codes, one to a byte, with a power of two for each 32 along K."""

from gemmbench.formats.base.microscaled import Fp4


class Mxfp4(Fp4):
    name = "mxfp4"


FORMAT = Mxfp4
