"""How a setting is declared and parsed, and the options that all algorithms share."""
