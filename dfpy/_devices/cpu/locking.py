"""The lock under which kernels are compiled and loaded."""

import os
import threading
from typing import Final

compiler_lock: Final = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A child must not inherit a compiler that another thread was in the middle of using.
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )
