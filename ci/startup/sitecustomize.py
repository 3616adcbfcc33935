"""`ci/check.py` puts this folder on the path, so each Python process of the check runs this first.

TensorFlow's import makes a million objects that live on. Python would search them for garbage again
and again, and once more at the exit, which nearly doubles the time of a short process.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
