//! Expands rules. Pure.
