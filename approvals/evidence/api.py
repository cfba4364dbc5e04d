from django.http import HttpResponse
from rest_framework.request import Request

from approvals.evidence.schemas import AuditEntry, AuditQuery
from approvals.evidence.search import search
from audit.models import Entry
from core.api import ApiView, list_of, operation, paginate


class Entries(ApiView):
    @operation(
        "listAudit", "Search the audit chain, newest first", query=AuditQuery, replies={200: list_of(AuditEntry)}
    )
    def get(self, request: Request) -> HttpResponse:
        query = self.query(AuditQuery)
        return paginate(self, search(self.actor, query), query, Entry.exported, order="-seq")
