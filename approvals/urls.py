from approvals import api as views
from core.api import route

api = [
    route("approvals", views.Approvals, "api-approvals"),
    route("approvals/batch", views.Batches, "api-approvals-batch"),
    route("approvals/<str:id>", views.OneApproval, "api-approval"),
    route("approvals/<str:id>/decisions", views.Decisions, "api-approval-decisions"),
    route("approvals/<str:id>/claim", views.Claims, "api-approval-claim"),
    route("approvals/<str:id>/effect", views.Effects, "api-approval-effect"),
    route("approvals/<str:id>/reconcile", views.Reconciliations, "api-approval-reconcile"),
    route("approvals/<str:id>/reopen", views.Reopenings, "api-approval-reopen"),
    route("approvals/<str:id>/cancel", views.Cancellations, "api-approval-cancel"),
    route("approvals/<str:id>/redeliver", views.Redeliveries, "api-approval-redeliver"),
    route("approvals/<str:id>/reroute", views.Reroutings, "api-approval-reroute"),
    route("approvals/<str:id>/comments", views.Comments, "api-approval-comments"),
]
