"""Training the record detector. `settings` loads without torch, so this file imports nothing."""
