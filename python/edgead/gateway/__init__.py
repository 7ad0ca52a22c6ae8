"""The live gateway: MQTT messages in, incidents out."""
