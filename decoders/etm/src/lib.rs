//! Decodes Arm CoreSight instruction trace.
