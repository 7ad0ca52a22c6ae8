"""Where the public data sets are. They are other people's, and no part of the project."""

import os
from pathlib import Path

DATA = Path(os.environ.get("EDGEAD_DATA", Path(__file__).parents[2] / "shared" / "data"))
