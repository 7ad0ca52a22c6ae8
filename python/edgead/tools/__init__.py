"""The programs beside the gateway."""
