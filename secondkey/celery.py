"""The Celery app: on Redis when there is one, otherwise on a broker inside this process."""

from typing import Any

from celery import Celery, Task
from django.conf import settings
from django.db import close_old_connections

_REDIS_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 3, "max_retries": 0, "health_check_interval": 10}
# The memory broker is polled. At this rate an idle server spends under 1% of a core on it.
_MEMORY_OPTIONS = {"polling_interval": 0.02}


class DatabaseTask(Task):
    """Treats the database connection as a web request does. Celery's own fix-up would reopen SQLite for each task."""

    def after_return(self, *args: Any, **kwargs: Any) -> None:
        if not self.request.is_eager:
            close_old_connections()


app = Celery("secondkey", task_cls=DatabaseTask, fixups=[])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost/",
    broker_transport_options=_REDIS_OPTIONS if settings.REDIS_URL else _MEMORY_OPTIONS,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,
    task_default_queue="secondkey",
    task_ignore_result=True,
    task_publish_retry=False,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    # Unlimited for the memory broker, which otherwise stalls between batches.
    worker_prefetch_multiplier=1 if settings.REDIS_URL else 0,
)
app.set_default()
app.autodiscover_tasks(settings.OWN_APPS)
