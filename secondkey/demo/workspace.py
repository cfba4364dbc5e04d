"""The demo's set-up file."""

import json

from secondkey.demo.verdict_runs import VERIFIER

SLUG = "demo"
AGENT = "support"
RUNTIME = "toy-shop"
REQUESTER = "dana@example.com"
# Two in each group and nobody in both, so that no approval, nor one edit, leaves a stage without a reviewer.
COLLEAGUES = ("ana@example.com", "bo@example.com", "cy@example.com", "eli@example.com")
SECRET_VARIABLE = "SECONDKEY_DEMO_WEBHOOK_SECRET"  # noqa: S105 - the variable's name


def setup_file(shop_url: str) -> str:
    return f"""
workspace: {SLUG}
people:
  - email: {REQUESTER}
    name: Dana
    roles: [reviewer, admin, operator, auditor, policy_author]
    groups: [support-leads]
  - {{email: {COLLEAGUES[0]}, name: Ana, roles: [reviewer, operator, auditor], groups: [support-leads]}}
  - {{email: {COLLEAGUES[1]}, name: Bo, roles: [reviewer, policy_author], groups: [finance]}}
  - {{email: {COLLEAGUES[2]}, name: Cy, roles: [reviewer], groups: [support-leads]}}
  - {{email: {COLLEAGUES[3]}, name: Eli, roles: [reviewer], groups: [finance]}}
runtimes:
  - {{name: {RUNTIME}, kind: webhook, url: {json.dumps(shop_url + "resume")}, secret_env: {SECRET_VARIABLE}}}
destinations:
  - {{name: toy-shop, url: {json.dumps(shop_url)}}}
agents:
  - {{name: {AGENT}, owner: {REQUESTER}, runtime: {RUNTIME}}}
  - {{name: {VERIFIER}, owner: {REQUESTER}}}
{_POLICY}"""


_POLICY = """\
policy:
  tools:
    get_order: {effect: read}
    change_address:
      effect: unsafe
      title: "Change the delivery address of order {order}"
      schema:
        type: object
        required: [order, address, courier_note]
        properties:
          order: {enum: [W1042]}
          address:
            type: object
            required: [street, city, postcode, country]
            properties:
              street: {type: string, minLength: 1}
              city: {type: string, minLength: 1}
              postcode: {type: string, minLength: 1}
              country: {enum: [GB, IE]}
          courier_note: {type: string}
      facts:
        order: {from: toy-shop, get: "/orders/{args.order}"}
      show: {Customer: facts.order.customer, Status: facts.order.status}
      checks:
        - name: The order has not shipped
          holds: facts.order.status == "paid, not yet shipped"
          else: deny
          say: This order has left the warehouse, so its address cannot change.
    refund:
      effect: unsafe
      title: "Refund {amount} on order {order}"
      redact: [/card]
      schema:
        type: object
        required: [order, amount, card]
        properties:
          order: {enum: [W0977]}
          amount: {type: number, exclusiveMinimum: 0}
          card: {type: string}
      facts:
        order: {from: toy-shop, get: "/orders/{args.order}"}
      show: {Customer: facts.order.customer, Paid: facts.order.paid, Refunded so far: facts.order.refunded}
      checks:
        - name: No more than was paid
          holds: sum([args.amount, facts.order.refunded]) <= number(facts.order.paid)
          else: send_back
          say: That is more than the customer paid. Refund at most what they paid, less any earlier refund.
        - name: The order was delivered
          holds: facts.order.status == "delivered"
      checklist:
        - The customer asked for their money back, not for a replacement.
  totals:
    refunded_today: {tools: [refund], by: args.order, sum: args.amount, over: 24h}
  rules:
    - {name: reads, when: 'tool.effect == "read"', then: allow}
    - name: address changes
      tools: [change_address]
      then: review
      stages: [{group: support-leads}]
      deadline: 4h
    - name: large refunds
      tools: [refund]
      when: totals.refunded_today > 500
      then: review
      stages: [{group: support-leads}, {group: finance}]
  default: {then: review, stages: [{group: support-leads}]}
"""
