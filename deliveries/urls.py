from core.api import route
from deliveries import api as handlers

api = [
    route("resumes", handlers.Resumes, "api-resumes"),
    route("resumes/<str:id>/ack", handlers.Acknowledge, "api-resume-ack"),
]
