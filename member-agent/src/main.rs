//! The agent of a pull member.

fn main() {}
