//! The command as a user meets it: help, messages, exit statuses, pipes and terminals.

mod files;
mod help;
mod mistakes;
mod shell;
mod streams;
