"""What the layers hand to each other, and the rules for one cell."""
