"""The parts of an actor that a scientist may replace."""
