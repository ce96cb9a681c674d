"""`measure`: a stopwatch for any trainer's command."""
