"""This package proposes the edits that a policy chooses among, and computes their features."""
