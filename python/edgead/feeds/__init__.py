"""From payload bytes to readings, and from readings to rows. Handed the time, never asking it."""
