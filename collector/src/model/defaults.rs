//! The metrics that a report has without `-m`. Their order is that of the released CSV columns.

/// In every report.
pub const DEFAULT_METRICS: [&str; 15] = [
    "instructions",
    "cycles",
    "ipc",
    "cpu_ns",
    "wait_ns",
    "throttled_ns",
    "switches",
    "voluntary_switches",
    "involuntary_switches",
    "voluntary_share",
    "instructions_per_switch",
    "cspki",
    "migrations",
    "page_faults",
    "max_rss_bytes",
];

/// Also in the report of a command.
pub const RUN_METRICS: [&str; 6] =
    ["final_rss_bytes", "minor_faults", "major_faults", "user_ns", "system_ns", "blocked_ns"];
