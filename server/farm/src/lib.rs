//! What the daemon needs on a network.
