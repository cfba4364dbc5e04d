from django.urls import path
from django.views.generic import RedirectView

from approvals.pages.views import actions, editing, inbox, review, together

pages = [
    path("", RedirectView.as_view(pattern_name="inbox"), name="home"),
    path("inbox/", inbox.inbox, name="inbox"),
    path("inbox/list/", inbox.inbox_list, name="inbox-list"),
    path("inbox/together/", together.together, name="review-together"),
    path("approvals/<str:id>", review.review, name="review"),
    path("approvals/<str:id>/status/", review.status, name="review-status"),
    path("approvals/<str:id>/edit/", editing.edit, name="review-edit"),
    path("approvals/<str:id>/comment/", actions.comment, name="review-comment"),
    path("approvals/<str:id>/reroute/", actions.reroute, name="review-reroute"),
    path("approvals/<str:id>/cancel/", actions.cancel, name="review-cancel"),
    path("approvals/<str:id>/reopen/", actions.reopen, name="review-reopen"),
    path("approvals/<str:id>/redeliver/", actions.redeliver, name="review-redeliver"),
]
