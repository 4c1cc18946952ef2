"""A small project with two bugs, and a scripted agent that repairs it."""
