"""`python -m brainlake`."""

import sys

from brainlake_command import brainlake

sys.exit(brainlake())
