import logging

log = logging.getLogger("secondkey")
