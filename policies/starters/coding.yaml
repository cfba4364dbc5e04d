tools:
  read_file: {effect: read}
  search_code: {effect: read}
  run_command:
    title: "Run {command}"
    schema: {type: object, required: [command], properties: {command: {type: string}}}
    redact: [/env]
  push:
    title: "Push to {branch}"
    schema: {type: object, required: [branch], properties: {branch: {type: string}, force: {type: boolean}}}
  deploy:
    effect: compensable
    title: "Deploy {version} to {environment}"
    schema: {type: object, required: [version, environment], properties: {environment: {type: string}}}
    undo: roll_back
budgets:
  - {per: run, max_actions: 500, max_cost: "10.00", max_depth: 3}
rules:
  - {name: reads, when: tool.effect == "read", then: allow}
  - name: no force pushes
    tools: [push]
    when: has(args.force) && args.force == true
    then: deny
    reason: Force pushes are not allowed. Push a new commit instead.
  - {name: the agent's own branches, tools: [push], when: args.branch.startsWith("agent/"), then: allow}
  - {name: staging, tools: [deploy], when: args.environment == "staging", then: allow}
  - name: other deployments
    tools: [deploy]
    then: review
    stages: [{group: engineers, approvals: 2}]
    use_within: 30m
    edits: none
default: {then: review, stages: [{group: engineers}]}
examples:
  - {name: a push to its own branch, tool: push, arguments: {branch: agent/fix-typo}, expect: allow}
  - {name: a push to main, tool: push, arguments: {branch: main}, expect: review}
  - {name: a force push, tool: push, arguments: {branch: agent/fix-typo, force: true}, expect: deny}
  - {name: a production deployment, tool: deploy, arguments: {version: v2, environment: production}, expect: review}
