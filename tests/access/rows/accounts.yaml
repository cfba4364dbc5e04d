api-me: {GET: people agent}

account_login: {GET: anyone, POST: anyone}
account_logout: {GET: anyone, POST: anyone}
account_reset_password: {GET: anyone, POST: anyone}
account_set_password: {GET: anyone}
account_change_password: {GET: people, POST: people}
account_reauthenticate: {GET: people, POST: people}
invitation: {of: invitation, GET: anyone, POST: anyone}
openid_connect_login: {args: [sso], GET: anyone, unless: 404}
openid_connect_callback: {args: [sso], GET: anyone, unless: 404}
mfa_index: {GET: anyone}
mfa_list_webauthn: {GET: anyone}
mfa_authenticate: {GET: anyone, POST: anyone}
mfa_reauthenticate: {GET: people, POST: people}
mfa_reauthenticate_webauthn: {GET: people, POST: people}
mfa_activate_totp: {GET: people, POST: people}
mfa_deactivate_totp: {GET: people, POST: people, unless: 404}
mfa_view_recovery_codes: {GET: people, unless: 404}
mfa_generate_recovery_codes: {GET: people, POST: people}
mfa_add_webauthn: {GET: people, POST: people}
mfa_remove_webauthn: {of: passkey, GET: "", POST: ""}
step-up: {GET: people}
sso-required: {GET: people}
switch-workspace: {POST: people, unless: 404}

settings: {GET: people, POST: people}
settings-security: {GET: people}
settings-absences: {GET: people, POST: people}
settings-absence-end: {of: absence, POST: admin}
settings-tokens: {GET: people, POST: people}
settings-token-revoke: {of: token, POST: admin}
settings-workspace: {GET: admin, POST: admin}
settings-people: {GET: admin}
settings-person-new: {GET: admin, POST: admin}
settings-person: {of: person, GET: admin, POST: admin}
settings-person-invite: {of: person, POST: admin}
settings-person-remove: {of: person, GET: admin, POST: admin}
settings-groups: {GET: admin}
settings-group: {query: {name: managers}, GET: admin, POST: admin}
settings-agents: {GET: people}
settings-agent-new: {GET: admin, POST: admin}
settings-agent: {of: agent, GET: admin operator auditor, POST: admin}
settings-agent-token: {of: agent, POST: ""}  # Only its owner.
settings-agent-pause: {of: agent, POST: admin operator}
settings-agent-remove: {of: agent, GET: admin, POST: admin}
