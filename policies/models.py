from django.db import models
from django.utils import timezone

from accounts.models import Person, Workspace
from core.fields import ExactJSONField


class PolicyVersion(models.Model):
    """A published policy. It is never changed, because requests and audit entries name it by number."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="policy_versions")
    number = models.PositiveIntegerField()
    data = ExactJSONField()
    note = models.CharField(max_length=1000, blank=True)
    author = models.ForeignKey(Person, models.RESTRICT, null=True, related_name="+", help_text="None for a command.")
    approval_id = models.CharField(max_length=40, blank=True, help_text="The request in which a second person agreed.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["workspace", "number"], name="one_policy_per_number"),)

    def __str__(self) -> str:
        return f"policy version {self.number}"
