"""Parse, call, print. Commands import the rest late, so that --help stays quick."""
