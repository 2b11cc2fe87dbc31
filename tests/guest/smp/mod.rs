//! Tests hardware counting on a guest with two CPUs.

mod hotplug;
mod migration;
