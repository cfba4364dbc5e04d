from runs.models import Price
from runs.rules.pricing import Rates


def own_rates(workspace_id: str) -> dict[str, Rates]:
    prices = Price.objects.filter(workspace_id=workspace_id)
    return {price.model: Rates(price.input, price.output, price.cached) for price in prices}
