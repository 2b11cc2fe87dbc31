//! Runs a private PostgreSQL on a Unix socket, and puts load on it with pgbench.

use std::process::Command;

use crate::{Sandbox, Workload, outcome, signal, wait_until};

/// PostgreSQL refuses to run as root.
const AS_NOBODY: &str = "setpriv --reuid nobody --regid nogroup --clear-groups";
const PROGRAMS: &str = "usr/lib/postgresql/15/bin";
const CONNECTION: &str = "-h @ -U nobody";
/// A vacuum would be a second story in a scene, and so would filling a new WAL file with zeros. Without those zeros each
/// commit also extends the file, which takes a quick disk long enough to show.
const SETTINGS: &str =
    "-c listen_addresses= -c autovacuum=off -c wal_init_zero=off -c jit=off -c log_min_messages=panic";

/// It is stopped and removed when dropped.
pub struct Postgres {
    server: Workload,
    sandbox: Sandbox,
}

impl Postgres {
    /// Creates a cluster, with an empty table `events(n)` and a table `counter(n)` of one row, and starts it.
    pub fn start() -> Self {
        // The server's user may have no way into the cache, so it gets a copy.
        let sandbox = Sandbox::prepare(&format!(
            "root=$(dirname $(which initdb))/../../../../..
             tar -C $root -c --exclude bitcode --exclude man usr/lib/postgresql usr/share/postgresql | tar -x
             chown -R nobody .
             {AS_NOBODY} {PROGRAMS}/initdb --no-sync --no-locale --auth trust data"
        ));
        let server = format!("{AS_NOBODY} @/{PROGRAMS}/postgres -D @/data -k @ {SETTINGS}");
        let mut server = sandbox.command(&format!("workload say exec {server}"));
        let postgres = Self { server: Workload::spawn(server.current_dir(sandbox.expand("@"))), sandbox };
        wait_until("PostgreSQL answers", || outcome(&mut postgres.psql("select")).status == 0);
        postgres.ask("create table events(n int); create table counter as select 0 as n");
        postgres
    }

    /// The process id of the postmaster, whose children do the work.
    pub fn pid(&self) -> u32 {
        self.server.pid()
    }

    /// Starts `pgbench OPTIONS`, whose clients repeat `script` until it is dropped.
    pub fn load(&self, clients: usize, options: &str, synchronous_commit: bool, script: &str) -> Workload {
        let await_clients = |count| wait_until("PostgreSQL has the clients", || self.backends().len() == count);
        await_clients(0);
        std::fs::write(self.sandbox.expand("@/script"), script).unwrap();
        let pgbench = format!("pgbench {CONNECTION} -n -T 600 -c {clients} -f @/script {options} postgres");
        let mut pgbench = self.sandbox.command(&format!("workload say exec {pgbench}"));
        let load = Workload::spawn(pgbench.env("PGOPTIONS", format!("-c synchronous_commit={synchronous_commit}")));
        await_clients(clients);
        load
    }

    /// The processes that serve pgbench. The others work in the background.
    pub fn backends(&self) -> Vec<u32> {
        let pids = self.ask("select pid from pg_stat_activity where application_name = 'pgbench' and query <> ''");
        pids.lines().map(|pid| pid.parse().unwrap()).collect()
    }

    #[track_caller]
    fn ask(&self, sql: &str) -> String {
        let ended = outcome(&mut self.psql(sql));
        assert_eq!(ended.status, 0, "{ended:?}");
        ended.stdout.trim().into()
    }

    fn psql(&self, sql: &str) -> Command {
        let mut psql = self.sandbox.command(&format!("psql {CONNECTION} -d postgres -XAt -c"));
        psql.arg(sql);
        psql
    }
}

impl Drop for Postgres {
    /// A postmaster that is killed leaves its children and its shared memory behind. SIGQUIT ends them at once.
    fn drop(&mut self) {
        signal(self.pid(), libc::SIGQUIT);
        wait_until("PostgreSQL has stopped", || crate::is_in_state(self.pid(), 'Z'));
    }
}
