//! Stateful stand-in servers with scripted faults, for tests.
