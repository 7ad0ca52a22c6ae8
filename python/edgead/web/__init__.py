"""The gateway's read-only HTTP server, with its status, metrics and live page."""
