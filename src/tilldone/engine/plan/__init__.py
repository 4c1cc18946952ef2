"""Running a plan: its tasks side by side, and the queue that merges them."""
