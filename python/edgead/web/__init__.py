"""The gateway's HTTP server, with its status, metrics and live page."""
