"""Give a task to a coding agent again and again, until the work is proven done."""
