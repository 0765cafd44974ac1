//! Sees which files a program uses, and what is in them.
