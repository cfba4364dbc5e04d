from core.hooks import Hook
from deliveries.models import Delivery

attempted: Hook[[Delivery], None] = Hook()
"""In the transaction that records how an attempt ended, with the delivery as it now stands."""
