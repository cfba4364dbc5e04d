"""What the Inbox and Review pages read. Each function takes the actor."""
