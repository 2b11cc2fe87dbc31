//! End-to-end tests inside the VM. Each module is for one kind of guest: see `cargo xtask test`.

mod backlog;
mod events;
// The arm64 guest's CPUs take turns, which makes its moment hard to hit.
#[cfg(target_arch = "x86_64")]
mod false_waits;
mod hosts;
mod kernel;
mod lockdown;
mod newer;
mod oldest;
mod pmu;
mod preemption;
mod sampling;
mod sleep;
mod smp;
mod sve;
mod tasks;
mod v2;
mod wakers;
