# What every client must do. `tests/clients/test_conformance.py` plays each case against a real server.
#
# A driver is a small program that makes one gated call of the tool `pay`, inside the run that its settings name. The
# tool posts its arguments to a destination that counts writes and never deduplicates. The driver gets its settings as
# one JSON argument (run, arguments, destination, timeout, retry_for, lease; times in seconds) and prints
# one line: `{"outcome": "done", "result": ...}`, or the outcome alone. It reaches the server through a proxy.
#
# Steps:
#   start: NAME             start a driver; `with` overrides settings
#   waiting: true           until a request is pending
#   decide: VERB            approve, deny, or edit (with `set`) followed by a colleague's approval
#   ends: NAME              until that driver exits; its outcome must be `as`
#   kill: NAME              SIGKILL
#   effect: STATE           until the request's effect is in this state
#   destination: MODE       hold (count a write, then delay the reply), answer, or refuse (422, no write)
#   written: N              until the destination has counted N writes
#   server: STATE           down, up, or busy (503 with Retry-After, for the next three requests)
#   lose_reply: KIND        the server handles the next proposal, go-ahead or report, and its reply is dropped
#   reconcile: BOOLEAN      an operator says whether the action happened
#   cancel_run: true        an operator cancels the run
#   pause: SECONDS
#
# At the end the destination must have seen exactly `writes`, and the server must hold `requests` (one by default).

arguments: &proposed {order: W1, amount: 620, account: 9007199254740993}

cases:
  approve, and a replay gets the recorded result:
    steps:
      - {start: first}
      - {waiting: true}
      - {written: 0}
      - {decide: approve}
      - {ends: first, as: done}
      - {start: again}
      - {ends: again, as: done}
    writes: [*proposed]

  deny:
    steps:
      - {start: first}
      - {waiting: true}
      - {decide: deny}
      - {ends: first, as: denied}
    writes: []

  edit:
    steps:
      - {start: first}
      - {waiting: true}
      - {decide: edit, set: {amount: 50, account: 9007199254740995}}
      - {ends: first, as: done}
    writes: [{order: W1, amount: 50, account: 9007199254740995}]

  expire:
    deadline: 2s
    steps:
      - {start: first}
      - {ends: first, as: expired}
    writes: []

  killed while waiting, and run again:
    steps:
      - {start: first}
      - {waiting: true}
      - {kill: first}
      - {decide: approve}
      - {start: again}
      - {ends: again, as: done}
    writes: [*proposed]

  killed inside the tool, and run again:
    steps:
      - {destination: hold}
      - {start: first, with: {lease: 2}}
      - {waiting: true}
      - {decide: approve}
      - {written: 1}
      - {kill: first}
      - {destination: answer}
      - {effect: unknown}
      - {start: again}
      - {ends: again, as: effect_unknown}
      - {reconcile: true}
      - {effect: verified}
    writes: [*proposed]

  a slow tool keeps its lease:
    steps:
      - {destination: hold}
      - {start: first, with: {lease: 3}}
      - {waiting: true}
      - {decide: approve}
      - {written: 1}
      - {pause: 4}
      - {effect: attempted}
      - {destination: answer}
      - {ends: first, as: done}
    writes: [*proposed]

  the destination refuses:
    steps:
      - {destination: refuse}
      - {start: first}
      - {waiting: true}
      - {decide: approve}
      - {ends: first, as: rejected}
      - {effect: rejected}
    writes: []

  server down:
    steps:
      - {server: down}
      - {start: first, with: {retry_for: 1}}
      - {ends: first, as: unreachable}
    requests: 0
    writes: []

  server busy, then down for a while:
    steps:
      - {server: busy}
      - {start: first}
      - {waiting: true}
      - {server: down}
      - {decide: approve}
      - {pause: 1}
      - {written: 0}
      - {server: up}
      - {ends: first, as: done}
    writes: [*proposed]

  lost replies:
    steps:
      - {lose_reply: proposal}
      - {lose_reply: go-ahead}
      - {lose_reply: report}
      - {start: first}
      - {waiting: true}
      - {decide: approve}
      - {ends: first, as: done}
      - {effect: verified}
    writes: [*proposed]

  stale epoch:
    steps:
      - {start: old}
      - {waiting: true}
      - {start: new, with: {timeout: 0}}
      - {ends: new, as: pending}
      - {decide: approve}
      - {ends: old, as: stale_epoch}
      - {written: 0}
      - {start: again}
      - {ends: again, as: done}
    writes: [*proposed]

  a cancelled run stays cancelled:
    steps:
      - {start: first, with: {timeout: 0}}
      - {ends: first, as: pending}
      - {cancel_run: true}
      - {start: again, with: {arguments: {order: W2, amount: 1, account: 1}}}
      - {ends: again, as: denied}
    requests: 2
    writes: []
