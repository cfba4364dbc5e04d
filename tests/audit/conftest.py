from tests.audit.fixtures import own_keys  # noqa: F401
