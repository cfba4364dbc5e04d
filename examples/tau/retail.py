"""What tau-bench's retail writes do to a record. The agent uses this for `after`, and the shop to write."""

from copy import deepcopy
from decimal import Decimal
from typing import Any

Json = dict[str, Any]

ADDRESS = ("address1", "address2", "city", "state", "country", "zip")


def target(arguments: Json) -> tuple[str, str]:
    """The table and the id of the record that a write changes."""
    return ("orders", arguments["order_id"]) if "order_id" in arguments else ("users", arguments["user_id"])


def changed(tool: str, record: Json, arguments: Json) -> Json:
    after = deepcopy(record)
    match tool:
        case "cancel_pending_order":
            after |= {"status": "cancelled", "cancel_reason": arguments["reason"]}
        case "return_delivered_order_items":
            after |= {"status": "return requested", "return_items": arguments["item_ids"]}
            after["return_payment_method_id"] = arguments["payment_method_id"]
        case "exchange_delivered_order_items":
            after |= {"status": "exchange requested", "exchange_items": arguments["item_ids"]}
            after["exchange_new_items"] = arguments["new_item_ids"]
            after["exchange_payment_method_id"] = arguments["payment_method_id"]
        case "modify_pending_order_items":
            after["status"] = "pending (item modified)"
            for item, new_id in zip(_items(after, arguments["item_ids"]), arguments["new_item_ids"], strict=False):
                item["item_id"] = new_id
        case "modify_pending_order_payment":
            after["payment_history"][0]["payment_method_id"] = arguments["payment_method_id"]
        case "modify_pending_order_address" | "modify_user_address":
            after["address"] = {part: arguments[part] for part in ADDRESS}
        case _:
            raise ValueError(f"{tool} is not one of the retail writes.")
    return after


def price_of(order: Json, item_ids: list[str]) -> Decimal:
    return sum((Decimal(str(item["price"])) for item in _items(order, item_ids)), Decimal())


def _items(order: Json, item_ids: list[str]) -> list[Json]:
    """An order can hold the same item twice, and each id stands for one of them."""
    left, found = list(order["items"]), []
    for item_id in item_ids:
        position = next((index for index, item in enumerate(left) if item["item_id"] == item_id), None)
        if position is not None:
            found.append(left.pop(position))
    return found
