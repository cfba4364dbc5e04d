from functools import partial

from core.background import periodic
from deliveries.couriers import Couriers
from runtimes import following

couriers = Couriers(per_lane=3, in_all=32)


@periodic(1)
def follow() -> None:
    for runtime_id in following.runtimes_to_search():
        couriers.send(("search", runtime_id), partial(following.search, runtime_id))
    for runtime_id in following.runtimes_to_read():
        couriers.send(("read", runtime_id), partial(following.read_next, runtime_id))
