"""Reading and checking trial tables."""
