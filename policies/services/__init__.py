from policies.services.publishing import publish

__all__ = ["publish"]
