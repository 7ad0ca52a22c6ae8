"""The gateway's live page. The server renders it, and a small script fetches it again and again."""

from edgead.gateway.page.live import ASSETS, POLICY, LivePage

__all__ = ["ASSETS", "POLICY", "LivePage"]
