"""Runs and their steps on a page."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from approvals.models import Approval
from approvals.selectors.progress import status_word
from approvals.selectors.standing import ENDINGS
from foundation.core import jsontext
from foundation.core.templatetags.ui import tag
from foundation.core.text import format_dollars, format_money
from oversight.monitoring.models import Alert
from oversight.monitoring.rules import charts
from oversight.monitoring.rules.steps import Entry, Step
from oversight.monitoring.selectors import timeline
from runs.models import Run
from runs.rules.figures import to_dollars, totals_of
from runs.rules.messages import text_of
from runs.selectors.presenting import evidence_of, figures_of, summary_of

register = template.Library()

_LEADING_STEPS = 8
_GIST = 110
_SHORT = 300
_KINDS = {
    "model_call": "Model",
    "tool_call": "Tool",
    "tool_pause": "Tool",
    "deliverable": "Check",
    "invocation": "Agent",
    "child": "Child run",
}
_CONTENT_LABELS = {"content": "Said", "prompt": "Asked", "retry_reason": "Why it was retried"}
_NOT_FACTS = frozenset(
    {"digest", "failed", "duration", "tool", "role", "milestone", "status", "passed", "name", "state"}
)


@register.inclusion_tag("oversight/monitoring/_leading_steps.html", takes_context=True)
def steps_before(context: template.Context, approval: Approval) -> dict[str, Any]:
    """For the Review page: how the agent got to this request."""
    shown = timeline.steps_before(context["request"].actor, approval, _LEADING_STEPS)
    return {"run": approval.run, "timeline": shown}


@register.simple_tag
def verdict(run: Run) -> SafeString:
    return tag(run.verdict, run.judged.label, run.judged.tone)


@register.simple_tag
def step_status(step: Step) -> str:
    word, tone = timeline.status_of(step)
    return tag("", word, tone) if word else ""


@register.simple_tag
def request_status(approval: Approval) -> SafeString:
    return tag("", *timeline.request_status(approval))


register.filter(status_word)


@register.filter
def standing_ending(cause: str) -> str:
    return ENDINGS[cause]


@register.filter
def kind_of(step: Step) -> str:
    return _KINDS.get(step.kind) or step.kind.replace("_", " ").capitalize()


@register.filter
def offset_in(step: Step, run: Run) -> str:
    seconds = max(0, int((step.at - run.created_at).total_seconds()))
    days, clock = divmod(seconds, 86_400)
    shown = str(timedelta(seconds=clock))
    return f"{days} d {shown[:-3]}" if days else shown.removeprefix("0:")


@register.filter
def gist(step: Step) -> str:
    """The start of what was said or asked for. The ellipsis shows that the step holds more."""
    content = step.last.content or {}
    value = content.get("error") or content.get("content") or step.arguments or content.get("reason") or ""
    value = (step.kind == "message" and text_of(value)) or value
    if isinstance(value, dict):
        value = ", ".join(
            f"{name}: {item if isinstance(item, str) else jsontext.dumps(item)}" for name, item in value.items()
        )
    line = " ".join((value if isinstance(value, str) else jsontext.dumps(value)).split())
    return line if len(line) <= _GIST else f"{line[:_GIST]}…"


@register.filter
def is_short(value: Any) -> bool:
    return len(jsontext.dumps(value)) <= _SHORT


@register.filter
def parts_of(entry: Entry) -> list[tuple[str, Any, bool]]:
    """Each piece of content with its label, and whether it is prose."""
    return [
        (_CONTENT_LABELS.get(name, name.capitalize()), value, isinstance(value, str))
        for name, value in (entry.content or {}).items()
    ]


@register.filter
def facts_of(entry: Entry) -> list[tuple[str, Any]]:
    facts = [(name.replace("_", " "), value) for name, value in entry.data.items() if name not in _NOT_FACTS]
    cost = [] if entry.cost is None else [("cost", format_money(to_dollars(entry.cost), "USD"))]
    return [("source", entry.source), *facts, *cost]


@register.filter
def dollars(billionths: int | None) -> Decimal | None:
    return None if billionths is None else to_dollars(billionths)


@register.filter
def usd(amount: Decimal | None) -> str:
    if amount is None:
        return "Unpriced"
    return format_html('<span title="{}">{}</span>', format_money(amount, "USD"), format_dollars(amount))


@register.filter
def totals(run: Run) -> dict[str, Any]:
    return totals_of(figures_of(summary_of(run)))


@register.filter
def main_evidence(run: Run) -> str:
    return " ".join(item["detail"] for item in evidence_of(run)[: 2 if run.verdict == "unknown" else 1])


@register.filter
def until(start: datetime, end: datetime | None) -> timedelta:
    return max(timedelta(0), (end or timezone.now()) - start)


@register.filter
def condition(alert: Alert) -> str:
    measure = alert.measure
    span = "today" if alert.days == 1 else f"over {alert.days} days"
    threshold = charts.shown(alert.threshold, measure.unit)
    if measure.unit == "dollars":
        threshold = f"${format_money(alert.threshold)}"
    return f"{'below' if measure.higher_is_better else 'above'} {threshold} {span}"
