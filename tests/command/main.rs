//! The command as a user meets it: help, messages, exit statuses, pipes and terminals.

mod files;
mod help;
#[path = "../common/maker/mod.rs"]
mod maker;
mod mistakes;
mod shell;
mod streams;
mod tables;
