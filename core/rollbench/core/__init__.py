"""Settings, records and small mechanisms that every role shares."""
