"""What the user's project needs to run: its manifests, dependencies, environment and tools."""
