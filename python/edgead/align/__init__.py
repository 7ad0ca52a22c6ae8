"""From readings to rows, for files and live feeds alike. Handed the time, never asking it."""
