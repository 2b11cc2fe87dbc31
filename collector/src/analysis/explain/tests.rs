//! Tests the analysis on made-up traces.
