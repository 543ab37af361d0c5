//! Records hardware instruction trace and decodes it in parallel.

pub mod perfdata;
