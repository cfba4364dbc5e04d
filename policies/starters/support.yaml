tools:
  get_order: {effect: read}
  get_customer: {effect: read}
  refund:
    title: "Refund {amount} on order {order}"
    schema:
      type: object
      required: [customer, order, amount]
      properties:
        customer: {type: string}
        order: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    redact: [/card]
  change_address: {effect: compensable, title: "Change the address on order {order}", undo: change_address}
totals:
  refunded_today: {tools: [refund], by: args.customer, sum: args.amount, over: 24h}
budgets:
  - {per: run, max_actions: 200}
rules:
  - {name: reads, when: tool.effect == "read", then: allow}
  - name: large refunds
    tools: [refund]
    when: totals.refunded_today > 500
    then: review
    stages:
      - {group: support-leads, escalate: [{after: 1h, to: managers}]}
      - {group: finance, approvals: 2}
    deadline: 8h
  - {name: small refunds, tools: [refund], when: totals.refunded_today <= 100, then: allow}
default: {then: review, stages: [{group: support-leads}]}
examples:
  - {name: one small refund, tool: refund, arguments: {customer: c1, order: W1, amount: 90}, expect: allow}
  - name: a second small refund on one day
    tool: refund
    arguments: {customer: c1, order: W2, amount: 90}
    totals: {refunded_today: 90}
    expect: review
  - name: a large refund
    tool: refund
    arguments: {customer: c1, order: W1, amount: 620}
    expect: review
    groups: [support-leads, finance]
