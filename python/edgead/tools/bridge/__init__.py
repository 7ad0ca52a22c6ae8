"""`edgead bridge`: readings from a serial line to MQTT, and alerts back.

Only `service` does I/O. The rest is handed bytes and the time.
"""
