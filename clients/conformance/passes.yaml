# What every client must do when a program goes over a run more than once. `tests/clients/test_passes.py` plays each
# case against a real server, through a proxy.
#
# A driver reads one JSON object a line and answers each with one line:
#   {pass: SETTINGS}   leave the run, then enter it with a new client (run, turn, timeout, retry_for, finish)
#   {say: TEXT}        record a message from the user
#   {call: TOOL}       make a gated call with `amount`, and perhaps a `secret` argument, a `hidden` value that is no part
#                      of the action, and a destination `to`. The tool returns `returns`, or `does` one of these:
#                        fail (raise Failed), crash (raise another error), bytes (return some),
#                        opaque (return an object that JSON cannot rebuild), echo (return all that it was given)
# A call is answered with `ran RESULT`, `replayed RESULT` or the outcome, which must be what the step `gives`.
#
# Steps of the test itself:
#   decide: VERB            every pending request; `edit` sets the amount to 1
#   answer: OUTCOME         the answer to an earlier call that had no `gives`
#   budget: N               from here on, a run may have N actions
#   cancel: REASON          the pending request
#   old: DESTINATION        version 0.1.0 left an approved `deploy` of this `occurrence`, perhaps with a `result`
#   proxy: MODE             cuts (a quiet connection after 1.2 s), hurries (answers a poll at once), busy (two 503s for
#                           a claim), slow (delays events), deaf (503 for events) or plain
#   polls: N                until that many have been made
#   most_polls: N           so far
#   never_sent: TEXT        in any request to the server
#   never_shown: TEXT       in the run's events
#
# `get_order` is a read, `shell` is repeatable, and both are allowed, as is `note`. So is `checked`, once the run has
# the message "Yes." and a `get_order` that gave "open". Any other tool needs a review.

a call that was sent back may be made again:
  - {call: pay, gives: pending}
  - {decide: send_back}
  - {pass: {}}
  - {call: pay, gives: sent_back}
  - {call: pay, gives: pending}
  - {decide: approve}
  - {call: pay, gives: ran ok}

messages and calls arrive before a write is judged:
  - {proxy: slow}
  - {call: get_order, returns: open, gives: ran open}
  - {call: checked, gives: sent_back}
  - {say: Yes.}
  - {call: checked, gives: ran ok}

a write is not proposed while the conversation cannot be sent:
  - {pass: {retry_for: 0}}
  - {call: get_order, returns: open, gives: ran open}
  - {proxy: deaf}
  - {say: Yes.}
  - {call: checked, gives: unreachable}
  - {proxy: plain}
  - {call: checked, gives: ran ok}

a 503 at the claim is tried again:
  - {call: pay, gives: pending}
  - {decide: approve}
  - {proxy: busy}
  - {call: pay, gives: ran ok}

another secret needs another approval, and an edit keeps the secret:
  - {call: pay, secret: DE-alice, gives: pending}
  - {decide: edit}
  - {call: pay, secret: DE-mallory, gives: pending}
  - {call: pay, secret: DE-alice, does: echo, gives: ran 1 DE-alice}
  - {never_sent: DE-}

secrets that a result or an error quotes are never sent, and a replay has them:
  - &quoting {call: note, secret: s3cret-one, hidden: s3cret-two, does: echo, gives: ran 5 s3cret-one s3cret-two}
  - {call: shell, hidden: s3cret-two, to: "pg://app:pa55word@db", does: crash, gives: crashed}
  - {pass: {}}
  - {<<: *quoting, gives: replayed 5 s3cret-one s3cret-two}
  - {pass: {}}
  - {<<: *quoting, hidden: rotated, gives: already_done}
  - {never_sent: s3cret}
  - {never_shown: pa55word}

a replay gives the same value or none:
  - {call: note, does: bytes, gives: ran the bytes}
  - {call: shell, does: opaque, gives: ran the object}
  - {pass: {}}
  - {call: note, does: bytes, gives: replayed the bytes}
  - {call: shell, does: opaque, gives: already_done}

a read runs afresh after a wait, unless a claimed write came after it:
  - {call: get_order, returns: "100", gives: ran 100}
  - {call: pay, gives: pending}
  - {decide: approve}
  - {pass: {finish: false}}
  - {call: get_order, returns: "90", gives: ran 90}
  - {call: pay, gives: ran ok}
  - {pass: {}}
  - {call: get_order, returns: "85", gives: replayed 90}
  - {call: pay, gives: replayed ok}

a recorded read runs afresh after a wait in the process:
  - {pass: {finish: false}}
  - {call: get_order, returns: "100", gives: ran 100}
  - {call: get_order, returns: "100", gives: ran 100}
  - {pass: {timeout: 60}}
  - {call: get_order, gives: replayed 100}
  - {call: pay}
  - {decide: approve}
  - {answer: ran ok}
  - {call: get_order, returns: "95", gives: ran 95}

each turn has its own calls:
  - {pass: {turn: "a:b/ü"}}
  - {call: note, gives: ran ok}
  - {pass: {turn: "2"}}
  - {call: note, gives: ran ok}
  - {pass: {turn: "2"}}
  - {call: note, gives: replayed ok}

a second turn without a name is refused:
  - {call: note, gives: ran ok}
  - {pass: {}}
  - {call: note, gives: replayed ok}
  - {call: note, amount: 6, gives: turn_needed}

equal calls to two destinations each run once, and a new password repeats nothing:
  - {call: deploy, to: eu, gives: pending}
  - {call: deploy, to: us, gives: pending}
  - {decide: approve}
  - {pass: {}}
  - {call: deploy, to: us, gives: ran ok}
  - {call: deploy, to: eu, gives: ran ok}
  - {call: note, to: "pg://app:first-password@db", gives: ran ok}
  - {pass: {}}
  - {call: note, to: "pg://app:second-password@db", gives: call_conflict}  # It is another action, and does not run.

a run that the first release began finds its requests:
  - {old: eu, occurrence: 1, result: recorded}
  - {old: us, occurrence: 2}
  - {pass: {}}
  - {call: deploy, to: us, gives: ran ok}
  - {call: deploy, to: eu, gives: replayed recorded}

a failure is settled and replays as itself:
  - {call: note, does: fail, gives: ran and failed}
  - {call: note, amount: 6, gives: ran ok}
  - {call: note, gives: pending}
  - {pass: {}}
  - {call: note, gives: replayed and failed}

a repeatable tool runs again after a failure or a crash:
  - {call: shell, does: fail, gives: ran and failed}
  - {call: shell, does: crash, gives: crashed}
  - {call: shell, gives: ran ok}

a denial for a budget is judged again under the same call id:
  - {budget: 1}
  - {pass: {}}
  - {call: pay, gives: pending}
  - {call: note, gives: denied}
  - {cancel: Not needed.}
  - {call: note, gives: ran ok}
  - {pass: {}}
  - {call: note, gives: replayed ok}

a proxy that cuts long polls is no outage:
  - {proxy: cuts}
  - {pass: {timeout: 60, retry_for: 0}}
  - {call: pay}
  - {polls: 3}
  - {decide: approve}
  - {answer: ran ok}

polls that return at once are spaced out:
  - {proxy: hurries}
  - {pass: {timeout: 3.9}}  # A slow proposal must leave time for a poll.
  - {call: pay, gives: pending}
  - {most_polls: 5}
