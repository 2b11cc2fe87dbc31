//! Runs the `guest` tests in VMs. A test's top module says in which.

use std::ffi::OsString;
use std::io::{self, Write as _};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use super::{NotRun, list};
use crate::option_value;
use crate::programs::Programs;
use crate::project::Project;
use crate::setup::Missing;
use crate::vm::Arch::{self, Arm64, X86_64};
use crate::vm::Kernel::{self, V5_10, V6_1, V6_12, V7_3};
use crate::vm::{Boot, Job, Machine, cross, qemu};

/// Identifies as a Neoverse V2 but lacks its events, as a cloud's cut-down PMU does.
const CUT_DOWN_V2: &str = "neoverse-n1,midr=0x410fd4f1";
/// Pointer authentication is slow to emulate.
const WITH_SVE: &str = "max,pauth=off";

/// One boot each, by architecture. The longest come first, so that no CPU idles at the end.
const GUESTS: [Guest; 15] = [
    Guest { arch: X86_64, kernel: V7_3, cpus: 2, cpu: None, modules: &["kernel", "tasks", "newer", "false_waits"] },
    Guest {
        arch: X86_64,
        kernel: V6_12,
        cpus: 2,
        cpu: None,
        modules: &["kernel", "newer", "false_waits", "sleep", "wakers"],
    },
    Guest {
        arch: X86_64,
        kernel: V5_10,
        cpus: 2,
        cpu: None,
        modules: &["kernel", "backlog", "oldest", "sleep", "wakers"],
    },
    Guest { arch: X86_64, kernel: V6_1, cpus: 2, cpu: None, modules: &["kernel", "backlog", "newer", "wakers"] },
    Guest { arch: X86_64, kernel: V7_3, cpus: 1, cpu: None, modules: &["preemption"] },
    Guest { arch: X86_64, kernel: V6_1, cpus: 4, cpu: None, modules: &["hosts"] },
    Guest { arch: X86_64, kernel: V6_1, cpus: 1, cpu: None, modules: &["lockdown"] },
    Guest { arch: Arm64, kernel: V6_12, cpus: 1, cpu: None, modules: &["pmu", "sampling"] },
    Guest {
        arch: Arm64,
        kernel: V6_12,
        cpus: 2,
        cpu: None,
        modules: &["smp", "kernel", "tasks", "newer", "sleep", "wakers"],
    },
    Guest { arch: Arm64, kernel: V6_1, cpus: 1, cpu: None, modules: &["sampling", "events"] },
    Guest { arch: Arm64, kernel: V6_1, cpus: 2, cpu: None, modules: &["smp", "kernel", "tasks", "newer"] },
    Guest {
        arch: Arm64,
        kernel: V5_10,
        cpus: 2,
        cpu: None,
        modules: &["smp", "kernel", "tasks", "oldest", "sleep", "wakers"],
    },
    Guest { arch: Arm64, kernel: V5_10, cpus: 1, cpu: None, modules: &["pmu"] },
    Guest { arch: Arm64, kernel: V6_12, cpus: 1, cpu: Some(CUT_DOWN_V2), modules: &["v2"] },
    Guest { arch: Arm64, kernel: V5_10, cpus: 1, cpu: Some(WITH_SVE), modules: &["sve"] },
];
const BOOTS_AT_ONCE: usize = 2;
const TIMEOUT_S: u64 = 1200;

struct Guest {
    arch: Arch,
    kernel: Kernel,
    cpus: u8,
    cpu: Option<&'static str>,
    modules: &'static [&'static str],
}

impl Guest {
    fn runs(&self, test: &str) -> bool {
        test.split_once("::").is_some_and(|(module, _)| self.modules.contains(&module))
    }

    /// Runs this guest's share of `tests`, if it has one.
    fn job(&self, tests: &[String]) -> Option<Job> {
        let mut share = tests.iter().filter(|test| self.runs(test)).peekable();
        share.peek()?;
        let runner = ["guest", "--test-threads=1", "--exact"].map(OsString::from);
        let Self { arch, kernel, cpus, cpu, .. } = *self;
        let possible_cpus = self.modules.contains(&"hosts").then_some(128);
        Some(Job {
            machine: Machine { arch, kernel, cpus, possible_cpus, cpu: cpu.map(str::to_owned) },
            files: Vec::new(),
            timeout_s: TIMEOUT_S,
            command: runner.into_iter().chain(share.map(OsString::from)).collect(),
        })
    }
}

pub fn run(project: &Project, filter: &str, not_run: &mut NotRun) -> Result<()> {
    let boots = prepare(project, filter, not_run)?;

    let (waiting, failed) = (Mutex::new(boots.into_iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..BOOTS_AT_ONCE {
            scope.spawn(|| {
                while let Some((machine, boot)) = next() {
                    if let Err(error) = run_and_print(&machine, boot) {
                        failed.lock().unwrap().push(format!("in the VM {machine}: {error:#}"));
                    }
                }
            });
        }
    });
    let failed = failed.into_inner()?;
    ensure!(failed.is_empty(), failed.join("\n"));
    Ok(())
}

/// A boot for each guest that has a test to run.
fn prepare(project: &Project, filter: &str, not_run: &mut NotRun) -> Result<Vec<(Machine, Boot)>> {
    let (mut boots, mut is_found) = (Vec::new(), false);
    for guests in GUESTS.chunk_by(|a, b| a.arch == b.arch) {
        let arch = guests[0].arch;
        let (programs, tests) = match build(project, arch, filter) {
            Err(error) if error.is::<Missing>() => {
                // The names come from the build for the host, which needs no further tool.
                let (_, mut tests) = build(project, Arch::HOST, filter)?;
                tests.retain(|test| guests.iter().any(|guest| guest.runs(test)));
                is_found |= !tests.is_empty();
                not_run.excuse(tests.iter().map(|test| format!("guest, {}: {test}", option_value(&arch))), error)?;
                continue;
            }
            built => built?,
        };
        for job in guests.iter().filter_map(|guest| guest.job(&tests)) {
            let boot = Boot::prepare(project, &job, &programs)?;
            boots.push((job.machine, boot));
        }
    }
    ensure!(is_found || !boots.is_empty(), "no guest test has `{filter}` in its name");
    Ok(boots)
}

/// Gives the guests' programs, and the tests that `filter` selects.
fn build(project: &Project, arch: Arch, filter: &str) -> Result<(Programs, Vec<String>)> {
    let programs = cross::build(project, arch, &["--examples", "--test", "guest"])?;
    let mut binary = qemu::user(project, arch, &programs.path("guest"))?;
    binary.arg(filter);
    let tests = list(binary)?;
    if let Some(test) = tests.iter().find(|test| !GUESTS.iter().any(|g| g.runs(test))) {
        bail!("no VM runs {test}: move it, or give its module a row in {}", file!());
    }
    Ok((programs, tests))
}

/// Prints the output in one piece, so that it does not mix with another guest's.
fn run_and_print(machine: &Machine, boot: Boot) -> Result<()> {
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let start = Instant::now();
    let status = boot.run(&mut output, &mut errors);
    let heading = format!("-- VM {machine}: {} s\n", start.elapsed().as_secs());
    io::stdout().write_all(&[heading.into_bytes(), output, errors].concat())?;
    let status = status?;
    ensure!(status == 0, "the tests exited with {status}");
    Ok(())
}
