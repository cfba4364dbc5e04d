"""What the Review page shows of the run, with no set-up."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.rules.mentions import ids_in
from approvals.selectors import conversation
from tests.approvals.pages.reading import inbox, review
from tests.approvals.pages.talking import BOOKING, PROFILE, called, report, said

WAIT = "Wait, don't cancel it!"
NOWHERE = "This id appears nowhere earlier in the run."


def cancel(world, reservation="3FRNFB", **more):
    return world.propose("cancel", {"reservation_id": reservation, **more})


def test_the_last_exchange_is_shown_in_full_and_before_the_arguments(world):
    offer = "I can cancel it.\n" + "The refund goes to your card. " * 20 + "Shall I?"
    parts = [{"type": "text", "text": "Yes,\u2003please."}]
    report(world, said("system", "Be brief."), said("user", "Hello."), said("assistant", offer), said("user", parts))
    page = review(world, "ana", cancel(world))
    earlier = "The user's 1 earlier message, oldest first User Hello."
    exchange = f"Agent {' '.join(offer.split())} User Yes, please. {earlier} Read the whole"
    assert page.text.index(exchange) < page.text.index("What will happen")


def test_a_question_that_the_user_has_not_answered_is_marked(world):
    report(world, said("user", "Can it be cancelled?"), said("assistant", "Shall I cancel it?"))
    assert "Shall I cancel it? No answer to this was reported" in review(world, "ana", cancel(world)).text


def test_a_later_message_stands_first_and_a_page_that_lacked_it_decides_nothing(world):
    report(world, said("user", "Cancel it."))
    approval = cancel(world)
    page = review(world, "ana", approval)
    report(world, said("user", WAIT))

    refused = page.press("Approve", {"Reason": "They asked."})

    assert (refused.refusal, world.read(approval)["status"]) == ("stale_revision", "pending")
    assert refused.text.index(WAIT) < refused.text.index("Agent support")
    refused.press("Deny")
    assert world.read(approval)["reason"] == "They asked."


def test_only_the_users_words_make_a_page_stale(world):
    approval = cancel(world)
    page = review(world, "ana", approval)
    report(world, said("assistant", "A colleague is checking."), called("get_user", {}))
    page.press("Approve")
    assert world.read(approval)["status"] == "approved"


@pytest.mark.parametrize("hours", [-1, 1])
def test_a_wrong_clock_neither_hides_a_later_message_nor_makes_an_earlier_one_late(world, hours):
    at = (timezone.now() + timedelta(hours=hours)).isoformat()
    report(world, said("user", "Cancel it.", at=at))
    page = review(world, "ana", cancel(world))
    assert "after this was proposed" not in page.text
    report(world, said("user", WAIT, at=at))
    assert WAIT in page.poll().text
    refused = page.press("Approve")
    assert refused.refusal == "stale_revision" and WAIT in refused.text


def test_review_together_and_an_edit_are_stale_too(world):
    one, _ = cancel(world), cancel(world, "Q7ZZ41")
    together, editing = inbox(world, "ana").follow("Review all"), review(world, "ana", one).follow("Edit")
    report(world, said("user", WAIT))
    refused = together.press("Record", **{f"{one['id']}-decision": "approve"})
    assert refused.refusal == "stale_revision" and WAIT in refused.text
    assert refused.press("Record").status == 400
    assert editing.press("Save edit", {"reservation_id": "ZZ9ZZ9"}).refusal == "stale_revision"
    assert (world.read(one)["status"], world.read(one)["revision"]) == ("pending", 1)


def test_a_program_that_says_what_it_saw_is_given_the_messages_that_it_missed(world):
    approval = cancel(world)
    report(world, said("user", WAIT))
    (missed,) = world.decide(approval, last_message=0, expect="stale_revision")["messages"]
    assert missed["content"] == WAIT
    assert world.decide(approval, last_message=missed["number"])["status"] == "approved"


def test_what_the_user_writes_after_the_claim_is_no_warning(world):
    approval = world.decide(cancel(world))
    report(world, said("user", WAIT))
    assert WAIT in review(world, "ana", approval).text
    world.claim(approval, messages_read=True)
    report(world, said("user", "Thank you."))
    assert "Thank you." not in review(world, "ana", approval).text


def test_an_id_is_explained_by_its_own_record_and_not_by_the_latest_lookup(world):
    other = BOOKING | {"reservation_id": "Q7ZZ41", "cabin": "business"}
    report(
        world,
        called("get_user", {"user_id": "noa_berg_17"}, json.dumps(PROFILE)),
        called("get_booking", {"reservation_id": "3FRNFB"}, BOOKING),
        called("get_booking", {"reservation_id": "Q7ZZ41"}, other),
    )
    text = review(world, "ana", cancel(world, payment_id="card_4421")).text
    assert "3FRNFB From the agent's get_booking user_id noa_berg_17 cabin economy" in text
    assert "card_4421 From the agent's get_user (noa_berg_17) brand visa last_four 7447" in text
    related = text[text.index("Earlier calls that mention") : text.index("The run's last steps")]
    assert "get_booking 3FRNFB" in related and "Result name Noa Berg" in related and "business" not in related


def test_a_record_for_the_same_id_on_another_day_is_passed_over(world):
    days = {"2031-05-20": 120, "2031-05-21": 480}
    report(world, *(called("search", {"date": day}, [{"flight_number": "HX101", "fare": days[day]}]) for day in days))
    text = review(world, "ana", world.propose("book", {"flights": BOOKING["flights"]})).text
    assert "HX101 From the agent's search (2031-05-20) fare 120" in text
    unseen = world.propose("book", {"flights": [{"flight_number": "HX101", "date": "2031-05-22"}]})
    assert "This record has another date than the action." in review(world, "ana", unseen).text


def test_a_lookup_explains_its_id_even_if_the_result_does_not_repeat_it(world):
    report(world, called("get_user", {"user_id": "noa_berg_17"}, PROFILE), called("get_booking", {}, BOOKING))
    text = review(world, "ana", world.propose("credit", {"user_id": "noa_berg_17"})).text
    assert "noa_berg_17 From the agent's get_user name Noa Berg" in text


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (called("get_booking", {"id": "3FRNFB2"}, {"id": "3FRNFB2"}), NOWHERE),
        (said("user", "It is\n3frnfb."), "The user wrote this id. No call has returned it."),
        (said("assistant", "I will cancel 3FRNFB."), "Only the agent has used this id."),
        (called("get_booking", {"id": "3FRNFB"}, error="No 3FRNFB."), "An earlier get_booking with it failed."),
        (called("get_user", {}, PROFILE), "Mentioned in the agent's get_user, at reservations"),
    ],
)
def test_an_id_with_no_record_says_where_it_came_from(world, event, words):
    report(world, event)
    assert words in review(world, "ana", cancel(world)).text


def test_an_id_is_not_said_to_appear_nowhere_when_part_of_the_run_was_not_read(world, monkeypatch):
    monkeypatch.setattr(conversation, "MOST_EVENTS", 2)
    report(world, said("user", "It is 3FRNFB."), said("assistant", "Shall I?"), said("user", "Yes."))
    text = review(world, "ana", cancel(world)).text
    assert NOWHERE not in text and "Part of the run is not shown." in text


def test_a_gated_call_explains_an_id_only_to_those_who_may_see_it(world):
    report(world, said("user", "Cancel my trip."))
    read = world.propose("get_order", {"id": "3FRNFB"})
    world.claim(read)
    world.report(read, result=BOOKING)
    approval = cancel(world)
    assert "cabin economy" in review(world, "ida", approval).text
    text = review(world, "ana", approval).text
    assert "economy" not in text and NOWHERE not in text


def test_dates_amounts_words_and_redacted_values_are_no_ids():
    arguments = {"day": "2031-05-20", "zip": "78750", "wait": "1500ms", "cabin": "economy", "amount": 123456}
    arguments |= {"card_id": "[redacted:ab12]", "order": "#W7181492", "itemIds": [7, "a"], "to": "noa@example.com"}
    assert [one.text for one in ids_in(arguments)] == ["#W7181492", "7", "a", "noa@example.com"]


def test_the_tools_description_shows_and_a_reason_keeps_its_lines(world):
    review_it = {"then": "review", "stages": [{"group": "support-leads"}], "reason": "Check:\n- the date"}
    world.publish({"tools": {"cancel": {"description": "Refunds the fare."}}, "rules": [{"name": "all", **review_it}]})
    page = review(world, "ana", cancel(world))
    assert "Refunds the fare." in page.text and '<p class="prewrap"><bdi>Check:\n- the date' in page.html
