"""The parts put together: policy, likelihood and simulation."""
