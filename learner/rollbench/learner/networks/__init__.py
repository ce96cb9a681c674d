"""The parts that every algorithm builds its networks from."""
