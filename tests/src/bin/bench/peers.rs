//! The tools that are compared, each attached for as long as its value lives.

use std::process::{Child, Command, Stdio};

use aya::programs::BtfTracePoint;
use slicestat_tests::{Cgroup, Scratch, Watch, Workload, command, signal, wait_until, without_kernel_field};

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Nothing,
    /// A program on `sched_switch` that returns at once.
    Empty,
    /// `slicestat watch` with these options.
    Slicestat(&'static str),
    /// `slicestat watch -p` of a process that is asleep.
    SlicestatElsewhere,
    /// `slicestat watch --cgroup` of an empty cgroup.
    SlicestatInCgroup,
    /// `slicestat watch`, as on a kernel that does not delay dequeues.
    SlicestatWithoutDelayedDequeue,
    /// A program of libbpf-tools, with a histogram per thread.
    Libbpf(&'static str),
    /// libbpf-tools' `offcputime`, which sums the time off the CPU by stack.
    Offcputime,
    PerfSchedRecord,
}

pub enum Attached {
    Nothing,
    Empty { _programs: aya::Ebpf },
    Slicestat { watch: Watch, _scope: Option<Box<dyn std::any::Any>> },
    Peer { child: Child, _output: Option<tempfile::TempDir> },
}

impl Tool {
    pub fn name(self) -> String {
        match self {
            Self::Nothing => "nothing".into(),
            Self::Empty => "an empty program".into(),
            Self::Slicestat(options) => format!("slicestat {options}"),
            Self::SlicestatElsewhere => "slicestat -p (another process)".into(),
            Self::SlicestatInCgroup => "slicestat --cgroup (another)".into(),
            Self::SlicestatWithoutDelayedDequeue => "slicestat, no delayed dequeue".into(),
            Self::Libbpf(name) => format!("{name} -L"),
            Self::Offcputime => "offcputime".into(),
            Self::PerfSchedRecord => "perf sched record".into(),
        }
    }

    pub fn attach(self) -> Attached {
        let spawn = |command: &mut Command| command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        match self {
            Self::Nothing => Attached::Nothing,
            Self::Empty => Attached::Empty { _programs: attach_empty() },
            Self::Slicestat(options) => {
                Attached::Slicestat { watch: Watch::start(&format!("--counters off {options}")), _scope: None }
            }
            Self::SlicestatElsewhere => {
                let sleeper = Workload::start("say hear");
                Attached::Slicestat {
                    watch: Watch::start(&format!("--counters off -p {}", sleeper.pid())),
                    _scope: Some(Box::new(sleeper)),
                }
            }
            Self::SlicestatInCgroup => {
                let cgroup = Cgroup::create();
                let watch = Watch::start(&format!("--counters off --cgroup {}", cgroup.path));
                Attached::Slicestat { watch, _scope: Some(Box::new(cgroup)) }
            }
            Self::SlicestatWithoutDelayedDequeue => {
                let scratch = Scratch::default();
                let mut command =
                    without_kernel_field("sched_delayed", &scratch, "watch -v --format json --counters off");
                Attached::Slicestat { watch: Watch::spawn(&mut command), _scope: Some(Box::new(scratch)) }
            }
            Self::Libbpf(_) | Self::Offcputime => {
                let child = spawn(&mut command(&self.name()));
                wait_until("the peer has attached", || has_descriptor(&child, "bpf_link") && is_asleep(&child));
                Attached::Peer { child, _output: None }
            }
            Self::PerfSchedRecord => {
                let output = tempfile::tempdir().unwrap();
                // perf mounts tracefs if it must, and the mount goes with this namespace.
                let mut command = Command::new("unshare");
                let child = spawn(
                    command.args(["--mount", "perf", "sched", "record", "-o"]).arg(output.path().join("perf.data")),
                );
                wait_until("perf records", || {
                    output.path().join("perf.data").metadata().is_ok_and(|file| file.len() > 0) && is_asleep(&child)
                });
                Attached::Peer { child, _output: Some(output) }
            }
        }
    }
}

fn attach_empty() -> aya::Ebpf {
    let object = aya::include_bytes_aligned!("../../../../collector/src/bpf/slicestat.bpf.o");
    let mut programs = aya::EbpfLoader::new().load(object).unwrap();
    let program: &mut BtfTracePoint = programs.program_mut("empty").unwrap().try_into().unwrap();
    program.load("sched_switch", &aya::Btf::from_sys_fs().unwrap()).unwrap();
    program.attach().unwrap();
    programs
}

fn has_descriptor(child: &Child, kind: &str) -> bool {
    let mut descriptors = std::fs::read_dir(format!("/proc/{}/fd", child.id())).into_iter().flatten().flatten();
    descriptors.any(|entry| entry.path().read_link().is_ok_and(|target| target.to_string_lossy().contains(kind)))
}

fn is_asleep(child: &Child) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", child.id())).is_ok_and(|stat| stat.contains(") S "))
}

impl Attached {
    /// The process that holds its programs.
    pub fn pid(&self) -> u32 {
        match self {
            Self::Nothing | Self::Empty { .. } => std::process::id(),
            Self::Slicestat { watch, .. } => watch.pid(),
            Self::Peer { child, .. } => child.id(),
        }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        if let Self::Peer { child, .. } = self {
            signal(child.id(), libc::SIGKILL);
            child.wait().unwrap();
        }
    }
}
