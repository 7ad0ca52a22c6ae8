"""Runs of `edgead run` against a Mosquitto of their own on loopback. Each module is a command."""
