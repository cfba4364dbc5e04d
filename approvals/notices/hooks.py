from approvals.notices.services import forget_content
from audit.signals import erasing

erasing.register(forget_content)
