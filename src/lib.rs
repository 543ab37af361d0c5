//! Records hardware instruction trace and decodes it in parallel.
