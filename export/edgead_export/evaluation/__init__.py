"""How well a detector's verdicts agree with labels. Needs none of the training libraries."""
