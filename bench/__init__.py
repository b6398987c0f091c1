"""Measurements of gputurn against the same programs without it. Run with ./dev bench."""
