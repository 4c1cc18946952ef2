"""Runs as web pages: served live by `tilldone ui`, or written to one file by `tilldone report`."""
