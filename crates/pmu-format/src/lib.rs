//! Parsers for Linux PMU format files, term lists and the event syntax of `perf`.
