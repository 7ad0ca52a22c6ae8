"""Files and data frames in, result files out.

A format gives a `Table` of raw cells. A `Reader` finds its layout and types its cells. From there
`training` infers a schema, and `scoring` reads for one that is already trained.
"""

from edgead.tables.labels import read_labels
from edgead.tables.reader import read_messages
from edgead.tables.scoring import read_rows

__all__ = ["read_labels", "read_messages", "read_rows"]
