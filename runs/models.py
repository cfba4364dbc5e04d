from datetime import datetime
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from foundation.core.encryption import EncryptedTextField
from foundation.core.fields import ExactJSONField, IdField
from foundation.core.ids import ID_LENGTH
from runs.rules.verdicts import FINISHED, VERDICTS, Verdict, in_words

ENDINGS = ("completed", "failed", "cancelled", "stopped")
_UPLOAD_STATES = ("queued", "checking", "storing", "done", "failed")


def _owned_by(model: str, **options: Any) -> Any:
    """A foreign key with no index of its own: either one of the table's indexes begins with it, or none is needed."""
    return models.ForeignKey(model, models.CASCADE, **{"related_name": "+", "db_index": False, **options})


class Run(models.Model):
    """Kept narrow, since every proposal locks and reads it. What grows with its events is in `Summary`."""

    id = IdField("run")
    workspace = _owned_by("accounts.Workspace")
    agent = _owned_by("accounts.Agent")
    key = models.CharField(max_length=200)
    title = models.CharField(max_length=500, default="")
    title_from = models.DateTimeField(null=True)
    """The time of the message that the title was taken from. Null for a title that was given."""
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children", db_index=False)
    root_id = models.CharField(max_length=ID_LENGTH)
    depth = models.PositiveIntegerField(default=0)
    agents = ExactJSONField(null=True)
    contract = ExactJSONField(null=True)
    # NULL rather than empty, so that their indexes hold only the runs that have one.
    correlation_id = models.CharField(max_length=200, null=True)  # noqa: DJ001
    trigger_id = models.CharField(max_length=200, null=True)  # noqa: DJ001
    trigger_kind = models.CharField(max_length=40, default="")
    created_at = models.DateTimeField(default=timezone.now)

    epoch = models.PositiveIntegerField(default=1)
    worker = models.CharField(max_length=200, default="")
    assigned_at = models.DateTimeField(null=True)
    reassigned_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    ended = models.CharField(max_length=12, default="", blank=True, choices={one: one.capitalize() for one in ENDINGS})
    ended_at = models.DateTimeField(null=True)
    ended_with_parent = models.BooleanField(default=False)
    erased = models.BooleanField(default=False)

    verdict = models.CharField(
        max_length=24, default="dispatched", choices={name: one.label for name, one in VERDICTS.items()}
    )
    finding = models.CharField(max_length=24, default="")
    """Names the special case of the verdict, if there is one, in `FINDINGS`."""
    urgency = models.PositiveSmallIntegerField(default=VERDICTS["dispatched"].urgency)
    due_at = models.DateTimeField(null=True, default=timezone.now)
    """When the verdict must next be worked out: now after any change, later if a clock is running, else never."""

    is_locked = False
    """True from `lock_run` or `lock_visible` to the end of its transaction, while nobody else can change the row."""

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["key", "agent"], name="run_key"),
            models.UniqueConstraint(
                fields=["trigger_id", "agent", "trigger_kind"],
                condition=Q(trigger_id__isnull=False),
                name="run_trigger",
            ),
            models.CheckConstraint(condition=Q(ended__in=("", *ENDINGS)), name="run_ending_known"),
            models.CheckConstraint(condition=Q(verdict__in=sorted(VERDICTS)), name="run_verdict_known"),
        )
        indexes = (
            models.Index(fields=["workspace", "id"], name="run_newest"),
            models.Index(fields=["workspace", "urgency", "id"], name="run_urgent"),
            models.Index(fields=["agent", "id"], name="run_of_agent"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(fields=["parent"], condition=Q(parent__isnull=False), name="run_parent"),
            models.Index(fields=["root_id"], condition=Q(parent__isnull=False), name="run_tree"),
            models.Index(fields=["correlation_id"], condition=Q(correlation_id__isnull=False), name="run_correlation"),
        )

    def __str__(self) -> str:
        return self.title or self.key

    @property
    def judged(self) -> Verdict:
        return in_words(self.verdict, self.finding)

    @property
    def finished(self) -> bool:
        """A run that is only traced is never `ended`, since more spans may come."""
        return bool(self.ended) or self.verdict in FINISHED

    @staticmethod
    def first_id_at(moment: datetime) -> str:
        """Ids begin with their run's time, so a range of ids is a range of time that needs no index of its own."""
        return f"run_{max(0, int(moment.timestamp() * 1000)):012x}"


class Summary(models.Model):
    """Lets a run of any length be read at the cost of one row. Written only while the run's row is locked."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True)
    usage = ExactJSONField(default=dict)
    zone = models.CharField(max_length=64, default="UTC")
    """The time zone in whose days `usage` is kept."""
    calls_by_tool = ExactJSONField(default=dict)
    """How many calls of each tool were reported, to tell which gated calls are not among them."""
    claims_aside = ExactJSONField(default=dict)
    """By day and tool, how many gated calls have had their receipts set aside."""
    signs_of_life = ExactJSONField(default=list)
    """The few events, other than receipts, that the verdict needs."""
    evidence = ExactJSONField(default=list)
    counted = ExactJSONField(default=dict)
    """The figures that the tallies hold for this run, so that only a difference is ever added to them."""
    told = ExactJSONField(default=list)
    """The verdicts, each with its epoch, that the owner has been mailed about."""


class Event(models.Model):
    run = _owned_by("runs.Run", related_name="events")
    workspace_id = models.CharField(max_length=ID_LENGTH)
    source = models.CharField(max_length=210)
    """An agent's id, `secondkey`, or `check:` and a destination's name."""
    key = models.CharField(max_length=200)
    type = models.CharField(max_length=16)
    at = models.DateTimeField()
    epoch = models.PositiveIntegerField()
    approval_id = models.CharField(max_length=ID_LENGTH, default="")
    data = ExactJSONField()
    content = ExactJSONField(null=True)
    """Whatever an agent or a person wrote. The rest of the row stands without it."""
    is_receipt = models.BooleanField(default=False)
    set_aside_at = models.DateTimeField(null=True)
    """Set on a receipt while its run's verdict can do without it."""
    failed = models.BooleanField(default=False)
    retry = models.BooleanField(default=False)
    tokens = models.BigIntegerField(null=True)
    """Set on what a budget counts: model calls and retries."""
    cost = models.BigIntegerField(null=True)
    """Billionths of a US dollar: SQLite would keep a decimal as a float."""

    class Meta:
        constraints = (models.UniqueConstraint(fields=["run", "source", "key"], name="event_once"),)
        indexes = (
            models.Index(fields=["run", "at", "id"], name="event_timeline"),
            models.Index(fields=["run", "at", "id"], condition=Q(type="tool_call"), name="event_calls"),
            models.Index(fields=["run", "at", "id"], condition=Q(type="message"), name="event_messages"),
            models.Index(fields=["run", "set_aside_at"], condition=Q(is_receipt=True), name="event_receipts"),
            models.Index(fields=["run", "at", "id"], condition=Q(failed=True), name="event_failed"),
            models.Index(fields=["workspace_id", "at"], condition=Q(tokens__isnull=False), name="event_metered"),
        )


class Words(models.Model):
    """Some of the words by which a run is found. The database's full-text index over them is made in a migration.

    On SQLite triggers feed that index, so a migration that rebuilds this table must create them again.
    """

    run = _owned_by("runs.Run", db_index=True)
    approval_id = models.CharField(max_length=ID_LENGTH, default="")
    """The request that they come from, if any."""
    digests = models.TextField()

    class Meta:
        indexes = (models.Index(fields=["approval_id"], condition=Q(approval_id__gt=""), name="words_of_request"),)


class Unindexed(models.Model):
    """A run from before there was a search index, until its words have been added."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")


class Upload(models.Model):
    """A file of runs that an operator sent, and how its import went."""

    UNFINISHED = ("queued", "checking", "storing")

    id = IdField("upl")
    workspace = _owned_by("accounts.Workspace")
    agent = _owned_by("accounts.Agent")
    name = models.CharField(max_length=200)
    zone = models.CharField(max_length=64, default="UTC")
    skip_bad = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    state = models.CharField(max_length=8, default="queued", choices={one: one.capitalize() for one in _UPLOAD_STATES})
    attempts = models.PositiveIntegerField(default=0)
    lease_until = models.DateTimeField(default=timezone.now)
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    report = ExactJSONField(null=True)
    content = EncryptedTextField(default="")
    """In base64. A worker may be on another machine. It is not redacted, so it goes when the import ends."""

    class Meta:
        constraints = (models.CheckConstraint(condition=Q(state__in=_UPLOAD_STATES), name="upload_state_known"),)

    @property
    def unfinished(self) -> bool:
        return self.state in self.UNFINISHED


class Trace(models.Model):
    agent = _owned_by("accounts.Agent")
    trace_id = models.CharField(max_length=32)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    key = models.CharField(max_length=200)
    key_rank = models.PositiveSmallIntegerField()
    seen_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["agent", "trace_id"], name="trace_once"),)


class Span(models.Model):
    """A span's place in its trace, without content. Kept since a later span can change what an earlier one means."""

    trace = _owned_by("runs.Trace", related_name="spans")
    span_id = models.CharField(max_length=16)
    outline = ExactJSONField()
    # Copies from the outline, to find the spans that a new one bears on. All are NULL on spans that 0.1.0 stored.
    parent_id = models.CharField(max_length=16, null=True)  # noqa: DJ001
    call = models.TextField(null=True)  # noqa: DJ001
    call_start = models.BigIntegerField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["trace", "span_id"], name="span_once"),)
        indexes = (
            models.Index(fields=["trace", "parent_id"], name="span_children"),
            models.Index(fields=["trace", "call"], condition=Q(call__isnull=False), name="span_call"),
            models.Index(fields=["trace", "call_start"], condition=Q(call_start__isnull=False), name="span_call_start"),
        )


class Tally(models.Model):
    """An agent's figures for one of its workspace's days, or for all time."""

    workspace = _owned_by("accounts.Workspace")
    agent = _owned_by("accounts.Agent")
    period = models.CharField(max_length=10)
    figures = ExactJSONField(default=dict)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["workspace", "period", "agent"], name="tally_of_period"),)


class Recount(models.Model):
    """A workspace whose figures are being moved to the days of its new time zone."""

    workspace = models.OneToOneField("accounts.Workspace", models.CASCADE, primary_key=True, related_name="+")
    after = models.CharField(max_length=ID_LENGTH, default="")
    """The last run that is done."""


class Mark(models.Model):
    """A run's part in one measure on one day: the way from a chart to the runs behind it."""

    run = _owned_by("runs.Run", db_index=True)
    workspace_id = models.CharField(max_length=ID_LENGTH)
    measure = models.CharField(max_length=30)
    day = models.CharField(max_length=10)
    weight = models.BigIntegerField()

    class Meta:
        indexes = (models.Index(fields=["workspace_id", "measure", "day", "weight", "id"], name="mark_worst"),)


class Price(models.Model):
    """A workspace's own price for a model, in US dollars per million tokens."""

    id = IdField("prc")
    workspace = _owned_by("accounts.Workspace")
    model = models.CharField(max_length=200)
    input = models.DecimalField(max_digits=12, decimal_places=6)
    cached = models.DecimalField(max_digits=12, decimal_places=6, null=True)
    output = models.DecimalField(max_digits=12, decimal_places=6)
    backfill_from = models.DateTimeField(null=True)
    """While set, earlier calls without a price are being given one, and this is how far that has come."""

    class Meta:
        constraints = (models.UniqueConstraint(fields=["workspace", "model"], name="price_once"),)


class Destination(models.Model):
    """A system that Secondkey may read: for a fact, to verify a deliverable, or to settle an unknown effect."""

    id = IdField("dst")
    workspace = _owned_by("accounts.Workspace")
    name = models.CharField(max_length=200)
    token = EncryptedTextField(default="")
    url = models.CharField(max_length=2000, default="")
    """A fact's path goes after it."""
    record_url = models.CharField(max_length=2000, default="")
    record_test = models.TextField(default="")
    operation_url = models.CharField(max_length=2000, default="")
    operation_test = models.TextField(default="")
    trust_absence = models.BooleanField(default=False)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["workspace", "name"], name="destination_once"),)

    @property
    def headers(self) -> dict[str, str]:
        return {"Accept": "application/json"} | ({"Authorization": f"Bearer {self.token}"} if self.token else {})


class Check(models.Model):
    """A look at a destination that is still owed: at a run's deliverables, or at one operation."""

    run = _owned_by("runs.Run")
    destination = models.ForeignKey(Destination, models.CASCADE, related_name="+")
    operation_id = models.CharField(max_length=200, default="")
    due_at = models.DateTimeField(null=True, db_index=True)
    attempts = models.PositiveIntegerField(default=0)
    problem = models.CharField(max_length=500, default="")

    class Meta:
        constraints = (models.UniqueConstraint(fields=["run", "destination", "operation_id"], name="check_once"),)


class Schedule(models.Model):
    agent = models.OneToOneField("accounts.Agent", models.CASCADE, primary_key=True, related_name="+")
    cron = models.CharField(max_length=200)
    time_zone = models.CharField(max_length=64)
    grace = models.DurationField()
    next_at = models.DateTimeField()
    due_at = models.DateTimeField(db_index=True)


class Lapse(models.Model):
    """Scheduled runs that did not start, or one that started while the last was still going."""

    id = IdField("lap")
    workspace = _owned_by("accounts.Workspace")
    agent = _owned_by("accounts.Agent")
    kind = models.CharField(max_length=12, choices={"missed": "Missed", "overlapping": "Overlapping"})
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    count = models.PositiveIntegerField(default=1)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    dismissed = models.BooleanField(default=False)

    class Meta:
        constraints = (
            models.CheckConstraint(condition=Q(kind__in=("missed", "overlapping")), name="lapse_kind_known"),
        )
        indexes = (models.Index(fields=["workspace", "dismissed", "id"], name="lapse_open"),)
