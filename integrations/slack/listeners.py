from approvals.hooks import told_elsewhere
from foundation.accounts.hooks import person_removed
from foundation.audit.hooks import erasing
from foundation.deliveries.services.sending import SENDERS
from integrations.slack.selectors.setup import MESSAGE_TYPE
from integrations.slack.selectors.told import who_was_told
from integrations.slack.services import linking, posting, watching

SENDERS[MESSAGE_TYPE] = posting.send
person_removed.register(linking.unlink)
erasing.register(watching.take_down_content)
told_elsewhere.register(who_was_told)
