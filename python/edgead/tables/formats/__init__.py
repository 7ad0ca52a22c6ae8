"""From each kind of file or frame to a `Table` of raw cells."""
