"""An imported or traced run that has no title takes one from its first message, as that was stored."""

from collections.abc import Sequence

from runs.models import Event, Run
from runs.rules.messages import said_in, speaker_of, text_of

_LONGEST = 100


def take_title(run: Run, events: Sequence[Event]) -> None:
    """For a locked run. Spans arrive in any order, so an earlier message replaces the title that a later one gave."""
    if run.erased or (run.title and not run.title_from):
        return
    at, text = min(((event.at, text) for event in events if (text := _asked_in(event))), default=(None, ""))
    if at and (run.title_from is None or at < run.title_from):
        run.title_from, run.title = at, _shortened(text)
        run.save(update_fields=["title", "title_from"])


def choose_title_again(run: Run) -> None:
    """After events have left the run, since its title may have come from one of them."""
    if run.title_from:
        run.title, run.title_from = "", None
        run.save(update_fields=["title", "title_from"])
        take_title(run, list(run.events.filter(content__isnull=False).order_by("at")[:100]))


def _asked_in(event: Event) -> str:
    for role, said in said_in(event.type, event.data, event.content or {}):
        if speaker_of(role) == "user":
            return " ".join((text_of(said) or "")[:2000].split())
    return ""


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST:
        return text
    whole_words = text[:_LONGEST].rpartition(" ")[0].rstrip(",;:.")
    return f"{whole_words if len(whole_words) > _LONGEST // 2 else text[: _LONGEST - 1]}…"
