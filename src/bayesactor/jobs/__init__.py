"""Many independent tasks: on threads, or on a cluster."""
