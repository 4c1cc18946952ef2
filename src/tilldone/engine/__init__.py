"""Performs the steps that the rules ask for."""
