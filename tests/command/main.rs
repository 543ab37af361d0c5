//! The command as a user meets it: help, messages, exit statuses, pipes and terminals.

mod files;
mod help;
mod intel_pt;
mod mistakes;
mod shell;
mod streams;
mod tables;

use auxtrace_testing::maker;
