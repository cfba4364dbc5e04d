from django.db import models


class Heartbeat(models.Model):
    """One role of one running process. Its row goes at a clean stop, and a day after a crash."""

    role = models.CharField(max_length=16)
    process = models.CharField(max_length=300)
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["role", "process"], name="one_heartbeat_per_role_and_process")]
