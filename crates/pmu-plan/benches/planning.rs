//! Planning.
fn main() {}
