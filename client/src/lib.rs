//! The thin client, as a library.
