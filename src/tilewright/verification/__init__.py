"""`tw.verify`: finds the first pass, and the first operation, at which a program differs from NumPy."""

from tilewright.verification.verdicts import Verification, VerificationError
from tilewright.verification.verifying import verify

__all__ = ["Verification", "VerificationError", "verify"]
