# The workspace for replay_tau.py.
workspace: tau
people:
  - {email: ana@example.com, name: Ana, roles: [reviewer], groups: [support-leads]}
  - {email: omar@example.com, name: Omar, roles: [admin, operator, policy_author]}
runtimes:
  - {name: replay, kind: webhook, url: "http://127.0.0.1:9000/resume", secret_env: SECONDKEY_WEBHOOK_SECRET}
agents:
  - {name: support, owner: omar@example.com, runtime: replay}
policy:
  tools:
    calculate: {effect: read}
    find_user_id_by_email: {effect: read}
    find_user_id_by_name_zip: {effect: read}
    get_order_details: {effect: read}
    get_product_details: {effect: read}
    get_user_details: {effect: read}
    list_all_product_types: {effect: read}
    transfer_to_human_agents: {effect: read}
    cancel_pending_order: {effect: unsafe, title: "Cancel order {order_id}"}
    exchange_delivered_order_items: {effect: unsafe, title: "Exchange items of order {order_id}"}
    modify_pending_order_address: {effect: unsafe, title: "Change the address of order {order_id}"}
    modify_pending_order_items: {effect: unsafe, title: "Change items of order {order_id}"}
    modify_pending_order_payment: {effect: unsafe, title: "Change the payment of order {order_id}"}
    modify_user_address: {effect: unsafe, title: "Change the address of {user_id}"}
    return_delivered_order_items: {effect: unsafe, title: "Return items of order {order_id}"}
  rules:
    - {name: reads, when: 'tool.effect == "read"', then: allow}
  default: {then: review, stages: [{group: support-leads}]}
