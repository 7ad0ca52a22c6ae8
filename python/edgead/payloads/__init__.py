"""From a message's bytes to readings, a format to a file. Handed the time, never asking it."""
