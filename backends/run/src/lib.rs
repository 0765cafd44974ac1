//! Runs compilers for the daemon, resident or confined.
