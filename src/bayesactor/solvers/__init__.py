"""The best action: closed form, exact and neural, behind one interface."""
