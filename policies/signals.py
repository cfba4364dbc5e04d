from accounts.models import Workspace
from core.hooks import Hook
from policies.rules import Policy

published: Hook[[Workspace, Policy], None] = Hook()
"""A new version is in force. Called inside the publishing transaction."""
