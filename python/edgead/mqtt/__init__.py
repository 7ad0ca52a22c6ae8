"""The connection to a broker."""

PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
PASSWORD_VARIABLE = "EDGEAD_PASSWORD"
