# Puts a Conductor or Agentspan server's `approval_required` tools under review, with no change to its agents.
# secondkey apply examples/conductor.yaml
workspace: acme
people:
  - {email: ana@example.com, roles: [reviewer], groups: [support-leads]}
  - {email: dana@example.com, roles: [reviewer], groups: [support-leads]}
  - {email: omar@example.com, roles: [admin, operator]}
runtimes:
  - {name: agentspan, kind: conductor, url: "http://127.0.0.1:8080", requester_field: context.user}
agents:
  - {name: support, owner: omar@example.com, runtime: agentspan}
policy:
  tools:
    get_order: {effect: read}
    refund: {title: "Refund {amount} on order {order}"}
  rules:
    - {name: reads, when: 'tool.effect == "read"', then: allow}
  default: {then: review, stages: [{group: support-leads}]}
