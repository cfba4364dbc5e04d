from django.db import models


class Key(models.Model):
    digest = models.CharField(max_length=64, unique=True)


class Request(models.Model):
    key = models.ForeignKey(Key, models.CASCADE)
    tool = models.CharField(max_length=200)
    arguments = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)


class Entry(models.Model):
    request = models.ForeignKey(Request, models.CASCADE)
    kind = models.CharField(max_length=20)
    created_at = models.DateTimeField(auto_now_add=True)


class Event(models.Model):
    run = models.CharField(max_length=40)
    event_id = models.CharField(max_length=200)
    type = models.CharField(max_length=20)
    data = models.JSONField()
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["run", "event_id"])]
