"""Publishing events: the outbox and the senders."""
