"""Why a row is anomalous: its causes, its violated pairs, and both in words."""
