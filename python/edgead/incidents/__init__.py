"""From results and silence to alerts. Handed the time, never asking it."""
