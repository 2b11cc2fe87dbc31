//! One try of each scene that the benchmark `roots` counts.

use anyhow::{Context as _, Result};
use slicestat_tests::scenes::{Build, Hog, Holder, Load, Lock, Service, Socket};
use slicestat_tests::{Postgres, undisturbed};

#[test]
fn postgresql_leads_to_its_client_the_disk_or_other_backends() -> Result<()> {
    let server = Postgres::start();
    Load::ALL.into_iter().try_for_each(|load| load.stage(&server, 700).context(format!("{load:?}")))
}

fn stage_both_holders(service: &Service) -> Result<()> {
    [Holder::Asleep, Holder::Running].into_iter().try_for_each(|holder| {
        undisturbed(|| Lock { holder, gap_ms: 700, holds: 1 }.stage(service)).context(format!("{holder:?}"))
    })
}

#[test]
fn a_held_lock_in_c_leads_to_its_holder() -> Result<()> {
    stage_both_holders(&Service::c())
}

#[test]
fn a_held_lock_in_java_leads_to_its_holder() -> Result<()> {
    stage_both_holders(&Service::java())
}

#[test]
fn a_wait_on_a_unix_socket_leads_to_the_quota_of_the_peer() -> Result<()> {
    undisturbed(|| Socket::Unix.stage())
}

#[test]
fn a_wait_on_loopback_tcp_leads_to_the_quota_of_the_peer() -> Result<()> {
    undisturbed(|| Socket::Tcp.stage())
}

#[test]
fn a_hog_in_user_mode_is_no_waker() -> Result<()> {
    Hog::UserMode.stage()
}

#[test]
fn a_hog_in_system_calls_is_no_waker() -> Result<()> {
    Hog::SystemCalls.stage()
}

#[test]
fn the_critical_path_of_make_is_its_longest_chain() -> Result<()> {
    let build = Build::default();
    undisturbed(|| build.stage())
}
