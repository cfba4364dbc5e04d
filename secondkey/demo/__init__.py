"""`serve --demo`: a support agent over a toy shop, waiting for your approval."""

from secondkey.demo.session import start

__all__ = ["start"]
