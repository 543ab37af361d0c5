//! Follows instruction trace through code, for any trace protocol.
