//! Which groups are own, shared or other. Pure.
