//! How often `--explain` finds the root that was staged. `TRIES` in the environment sets the tries of each scene.

use slicestat_tests::Postgres;
use slicestat_tests::scenes::{Build, Hog, Holder, Load, Lock, Service, Socket};

const TRIES: usize = 10;

pub fn run() {
    let server = Postgres::start();
    for load in Load::ALL {
        count(&format!("PostgreSQL, {load:?}"), || load.stage(&server, 3000));
    }
    drop(server);
    for (language, service) in [("C", Service::c()), ("Java", Service::java())] {
        for holder in [Holder::Asleep, Holder::Running] {
            let lock = Lock { holder, gap_ms: 2000, holds: 2 };
            count(&format!("A lock in {language}, holder {holder:?}"), || lock.stage(&service));
        }
    }
    for socket in [Socket::Unix, Socket::Tcp] {
        count(&format!("A throttled server, {socket:?}"), || socket.stage());
    }
    for hog in [Hog::UserMode, Hog::SystemCalls] {
        count(&format!("Interrupts on a hog, {hog:?}"), || hog.stage());
    }
    let build = Build::default();
    count("The longest chain of make -j4", || build.stage());
}

fn count(scene: &str, stage: impl Fn() -> anyhow::Result<()>) {
    let tries = std::env::var("TRIES").map_or(TRIES, |tries| tries.parse().expect("TRIES must be a whole number"));
    let wrong = Vec::from_iter((0..tries).filter_map(|_| stage().err()));
    println!("{scene:<36}right in {} of {tries}", tries - wrong.len());
    for error in wrong {
        println!("  {}; {error}", error.root_cause());
    }
}
