//! Decodes Intel Processor Trace.
