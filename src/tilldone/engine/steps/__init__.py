"""The steps of the loop. Each does one thing, and returns the event that says what came of it."""
