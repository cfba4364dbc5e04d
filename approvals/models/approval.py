from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from django.db import models
from django.db.models import Q

from approvals.rules.states import EFFECT_CLASSES, DenialCode, Effect, Status
from foundation.accounts.models import Agent, Workspace
from foundation.core import jsontext
from foundation.core.encryption import decrypt
from foundation.core.fields import ExactJSONField, IdField
from foundation.core.ids import ID_LENGTH
from foundation.deliveries.models import Delivery
from policies.rules import Terms
from runs.models import Run

PLAN_TOOL = "plan"
LOADED_DECISIONS = "loaded_decisions"
"""The attribute in which a request keeps its decisions, once they have been read."""
_SEARCHED = frozenset({"title", "arguments", "summary", "before", "after", "steps", "reference", "sealed_result"})


def choices(values: Iterable[str]) -> list[tuple[str, str]]:
    return [(str(value), value.replace("_", " ").capitalize()) for value in values]


class RevisionContent(models.Model):
    """What a reviewer is shown. An edit or a reopening replaces it, and the old content becomes a `Revision`."""

    revision = models.PositiveIntegerField(default=1)
    made_how = models.CharField(max_length=10, choices=choices(["proposal", "edit", "reopen"]), default="proposal")
    made_by = models.CharField(max_length=ID_LENGTH)
    made_at = models.DateTimeField()

    fingerprint = models.CharField(max_length=71)
    arguments = ExactJSONField(null=True)  # redacted; null once erased
    changes = ExactJSONField(null=True)  # the JSON Patch from the proposed arguments to these
    title = models.TextField()
    before = ExactJSONField(null=True)
    after = ExactJSONField(null=True)

    policy_version = models.PositiveIntegerField()
    rule = models.TextField(default="")
    why_asked = models.TextField(default="")
    policy_errors = ExactJSONField(null=True)
    totals = ExactJSONField(null=True)  # name to decimal string, as the rules saw them
    stored_terms = ExactJSONField()
    # A `rules.grounds.Grounds` for each action. Show these two only through `selectors.grounds`.
    grounds = ExactJSONField(null=True)
    changed_at_claim = ExactJSONField(null=True)

    _parsed_terms: tuple[Any, Terms] | None = None

    class Meta:
        abstract = True

    @property
    def terms(self) -> Terms:
        """Parsed once for each value of `stored_terms`, which is replaced and never changed in place."""
        if self._parsed_terms is None or self._parsed_terms[0] is not self.stored_terms:
            self._parsed_terms = self.stored_terms, Terms.from_json(self.stored_terms)
        return self._parsed_terms[1]


class Approval(RevisionContent):
    """One request to act. Its row is changed only while its root run's row is locked."""

    id = IdField("apr")
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="+", db_index=False)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+", db_index=False)
    run = models.ForeignKey(Run, models.PROTECT, related_name="approvals", db_index=False)
    root_id = models.CharField(max_length=ID_LENGTH)
    call_id = models.TextField()
    operation_id = models.CharField(max_length=ID_LENGTH)
    created_at = models.DateTimeField()

    # The proposal. A replay changes none of it, apart from the resume token.
    tool = models.TextField()
    destination = models.TextField(null=True)  # noqa: DJ001 - absent and empty have different fingerprints
    proposed_fingerprint = models.CharField(max_length=71)
    proposed_outcome = models.CharField(max_length=6, default="")  # the policy's first word: allow, deny or review
    redaction_version = models.PositiveIntegerField()
    redacted_paths = ExactJSONField(null=True)
    plain_spellings = ExactJSONField(null=True)  # lets totals join redacted values that differ only in spelling
    requested_by = models.TextField(default="")
    requester_id = models.CharField(max_length=ID_LENGTH, default="")
    agent_owner_id = models.CharField(max_length=ID_LENGTH, default="")
    solo = models.BooleanField(default=False)  # whether the workspace was, when the request was made
    summary = models.TextField(default="")
    discloses = ExactJSONField(null=True)
    cost_amount = models.TextField(default="")  # text, since SQLite would round a decimal
    cost_currency = models.CharField(max_length=12, default="")
    form = ExactJSONField(null=True)
    steps = ExactJSONField(null=True)  # a plan's actions, each with its fingerprint, title and effect class
    plan = models.ForeignKey("self", models.PROTECT, null=True, related_name="used_steps", db_index=False)
    step = models.PositiveIntegerField(null=True)
    undoes = models.ForeignKey("self", models.PROTECT, null=True, related_name="+", db_index=False)
    runtime = models.TextField(default="")
    can_send_back = models.BooleanField(default=True)  # false if its runtime cannot take a second try
    sealed_resume_token = models.TextField(default="")
    before_digest = models.CharField(max_length=64, default="")
    search = models.TextField(default="")
    indexed_at = models.DateTimeField(null=True)  # null until a search for runs can find its present words
    erased_at = models.DateTimeField(null=True)

    # Decided.
    status = models.CharField(max_length=12, choices=choices(Status))
    reason = models.TextField(default="")
    reason_code = models.CharField(max_length=20, choices=choices(DenialCode), blank=True, default="")
    denied_by_stop = models.BooleanField(default=False)  # a reviewer stopped its run, so it is never judged again
    stopped_by_check = models.BooleanField(default=False)  # kept apart from the grounds, which erasure removes
    asked_at = models.DateTimeField(null=True)  # null if no person was ever asked
    times_asked = models.PositiveIntegerField(default=0)
    deadline = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True)
    use_by = models.DateTimeField(null=True)
    owner = models.TextField(default="")  # the group of the current or last stage
    stage_index = models.PositiveIntegerField(default=0)
    stage_started_at = models.DateTimeField(null=True)
    widenings = ExactJSONField(null=True)
    asking = models.TextField(default="")  # the groups that may decide now, one a line
    audience = models.TextField(default="")  # the groups that may see it, one a line
    short_handed = models.BooleanField(default=False)
    has_decisions = models.BooleanField(default=False)
    follows_denial_id = models.CharField(max_length=ID_LENGTH, default="")
    follows_sent_back_id = models.CharField(max_length=ID_LENGTH, default="")
    sampled_by = models.TextField(default="")  # the allowing rules whose sample it belongs to, one a line
    sealed_answer = models.TextField(default="")

    # "I'm on it". These outlast their meaning, so read them through `selectors.taking`.
    taken_by_id = models.CharField(max_length=ID_LENGTH, default="")
    taken_until = models.DateTimeField(null=True)
    taken_for = models.CharField(max_length=100, default="")

    # A standing approval is kept on the request whose decisions granted it.
    standing_offer = ExactJSONField(null=True)
    standing_until = models.DateTimeField(null=True)
    standing_ended = models.CharField(max_length=12, default="")  # why, if it was ended before its time
    standing_of_id = models.CharField(max_length=ID_LENGTH, default="")  # the request under whose decisions it stands

    # Delivered.
    delivery = models.ForeignKey(
        Delivery, models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )

    # Claimed and done.
    effect_class = models.CharField(max_length=12, choices=choices(EFFECT_CLASSES))
    effect_state = models.CharField(max_length=12, choices=choices(Effect), default=Effect.NONE.value)
    claim_id = models.TextField(default="")
    claimed_at = models.DateTimeField(null=True)
    lease_until = models.DateTimeField(null=True)
    settled_at = models.DateTimeField(null=True)
    sealed_result = models.TextField(default="")
    reference = models.TextField(default="")
    evidence = models.TextField(default="")  # why an unknown effect was settled as it was
    claim_refusal = models.CharField(max_length=24, default="")  # the latest refusal that someone should look into
    duplicate_effect = models.BooleanField(default=False)
    restored = models.BooleanField(default=False)  # a plan whose steps may have run in the time that a restore lost

    due_at = models.DateTimeField(null=True)  # when time alone next changes it
    notice_due_at = models.DateTimeField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["operation_id"], condition=~Q(status=Status.SUPERSEDED.value), name="approval_identity"
            ),
            models.UniqueConstraint(
                fields=["plan", "step"], condition=Q(plan__isnull=False), name="approval_step_once"
            ),
            models.CheckConstraint(condition=Q(status__in=[one.value for one in Status]), name="approval_status"),
            models.CheckConstraint(condition=Q(effect_state__in=[one.value for one in Effect]), name="approval_effect"),
        )
        indexes = (
            models.Index(fields=["run", "call_id"], name="approval_call"),
            models.Index(fields=["run", "workspace", "id"], name="approval_of_run"),
            models.Index(fields=["workspace", "id"], condition=Q(status="pending"), name="approval_pending_newest"),
            models.Index(fields=["root_id", "status"], name="approval_tree"),
            models.Index(fields=["workspace", "id"], name="approval_newest"),
            models.Index(fields=["workspace", "created_at"], name="approval_created"),
            models.Index(fields=["workspace", "requested_by", "id"], name="approval_requester"),
            models.Index(fields=["workspace", "deadline"], condition=Q(status="pending"), name="approval_pending"),
            models.Index(fields=["workspace", "id"], condition=Q(effect_state="unknown"), name="approval_unknown"),
            models.Index(fields=["root_id", "tool"], condition=Q(effect_state="failed"), name="approval_failed"),
            models.Index(fields=["workspace", "id"], condition=Q(claim_refusal__gt=""), name="approval_refused"),
            models.Index(
                fields=["workspace", "use_by"],
                condition=Q(status="approved", effect_state="none"),
                name="approval_unclaimed",
            ),
            models.Index(fields=["root_id"], condition=Q(sampled_by__gt=""), name="approval_sampled"),
            models.Index(
                fields=["workspace", "standing_until"],
                condition=Q(standing_until__isnull=False),
                name="approval_standing",
            ),
            models.Index(fields=["workspace", "id"], condition=Q(indexed_at__isnull=True), name="approval_unindexed"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="approval_due"),
            models.Index(fields=["workspace", "due_at"], condition=Q(due_at__isnull=False), name="approval_due_here"),
            models.Index(
                fields=["notice_due_at"], condition=Q(notice_due_at__isnull=False), name="approval_notice_due"
            ),
        )

    def __str__(self) -> str:
        return self.id

    @property
    def is_plan(self) -> bool:
        return self.steps is not None

    @property
    def is_question(self) -> bool:
        """What the clients' `ask` proposes. Nothing is run, so the default effect class says nothing about it."""
        return self.form is not None and list(self.arguments or ()) == ["question"]

    @property
    def after_is_outdated(self) -> bool:
        """Whether the agent's `after` describes arguments that an edit has since replaced."""
        if not self.changes or self.after is None:
            return False
        edits = [one for one in self.history() if one.made_how == "edit"]
        return bool(edits) and edits[-1].after == self.after

    @property
    def estimated_cost(self) -> tuple[Decimal, str] | None:
        return (Decimal(self.cost_amount), self.cost_currency) if self.cost_amount else None

    @property
    def answer(self) -> Any:
        return _unseal(self.sealed_answer)

    @property
    def result(self) -> Any:
        """The whole recorded result, which is for the agent alone."""
        return _unseal(self.sealed_result)

    def change(self, **values: Any) -> None:
        """Set these fields and write only them. A request that is not yet inserted is changed in memory alone."""
        if not _SEARCHED.isdisjoint(values):
            values["indexed_at"] = None
        for name, value in values.items():
            setattr(self, name, value)
        if values and not self._state.adding:
            self.save(update_fields=values)

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        if fields is None:
            vars(self).pop(LOADED_DECISIONS, None)
        super().refresh_from_db(using, fields, from_queryset)

    def as_revision(self) -> "Revision":
        content = {field.name: getattr(self, field.name) for field in RevisionContent._meta.fields}
        return Revision(approval=self, **content)

    def history(self) -> list["Revision"]:
        """Every revision, oldest first. The last is the current one, and has no row."""
        past = self.past_revisions.all() if self.revision > 1 else ()
        return [*sorted(past, key=lambda one: one.revision), self.as_revision()]


class Revision(RevisionContent):
    approval = models.ForeignKey(Approval, models.PROTECT, related_name="past_revisions", db_index=False)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["approval", "revision"], name="revision_number"),)

    def __str__(self) -> str:
        return f"{self.approval_id} revision {self.revision}"


def _unseal(sealed: str) -> Any:
    return jsontext.loads_trusted(decrypt(sealed)) if sealed else None
