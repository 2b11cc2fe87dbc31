//! Runs a command in a VM, and passes on its output and exit status.

pub mod cross;
mod image;
mod machine;
pub mod qemu;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use xshell::TempDir;

use self::image::Image;
pub use self::machine::{Arch, Kernel, Machine};
use crate::programs::Programs;
use crate::project::Project;

/// The guest's serial ports, in order. QEMU writes each to a file of its name.
const PORTS: [&str; 3] = ["stdout", "stderr", "status"];
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LOG_LINES_SHOWN: usize = 40;

#[derive(Args)]
pub struct Job {
    #[command(flatten)]
    pub machine: Machine,
    /// A file to put on the guest's PATH; a program must be static
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Stop the guest after this long, boot included
    #[arg(long = "timeout", value_name = "SECONDS", default_value_t = 600)]
    pub timeout_s: u64,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

/// Runs `job` beside today's `slicestat`, passes on its output and gives its exit status.
pub fn run(project: &Project, job: &Job) -> Result<u8> {
    for file in &job.files {
        ensure!(file.is_file(), "--file {}: there is no such file", file.display());
    }
    let programs = cross::build(project, job.machine.arch, &[])?;
    Boot::prepare(project, job, &programs)?.run(&mut io::stdout(), &mut io::stderr())
}

/// A guest that is ready to start, from any thread.
pub struct Boot {
    qemu: Command,
    timeout: Duration,
    scratch: TempDir,
}

impl Boot {
    pub fn prepare(project: &Project, job: &Job, programs: &Programs) -> Result<Self> {
        let scratch = project.sh.create_temp_dir()?;
        let mut files = project.sh.read_dir(programs.folder())?;
        for file in &job.files {
            files.push(path::absolute(file)?);
        }
        let image = Image::fetch(project, &job.machine)?;
        image.write_initramfs(project, &files, &job.command, &scratch.path().join("initramfs"))?;

        let mut qemu = qemu::system(project, &job.machine)?;
        qemu.current_dir(scratch.path()).arg("-kernel").arg(image.kernel());
        qemu.args(["-initrd", "initramfs", "-serial", "stdio"]);
        // The kernel hands init the settings that it does not know, as variables.
        let (console, first_port) = match job.machine.arch {
            Arch::Arm64 => ("ttyAMA0", 0),
            Arch::X86_64 => ("ttyS0", 1),
        };
        // On arm64, page table isolation has QEMU empty its TLB at every system call.
        let mut settings = format!("console={console} quiet panic=-1 kpti=0");
        // Serial ports, unlike virtio's, need no module in any of the kernels.
        for (number, port) in (first_port..).zip(PORTS) {
            qemu.args(["-chardev", &format!("file,id={port},path={port}")]);
            qemu.args(["-device", &format!("pci-serial,chardev={port}")]);
            settings += &format!(" {port}=/dev/ttyS{number}");
        }
        // Without a hypervisor, Linux leaves no room for CPUs that the firmware lists as absent.
        settings.extend(job.machine.possible_cpus.map(|cpus| format!(" possible_cpus={cpus}")));
        qemu.args(["-append", &settings]);
        Ok(Self { qemu, timeout: Duration::from_secs(job.timeout_s), scratch })
    }

    /// Copies the command's output as it comes, and gives its exit status.
    pub fn run(mut self, stdout: &mut dyn Write, stderr: &mut dyn Write) -> Result<u8> {
        let [stdout_path, stderr_path, status_path] = PORTS.map(|port| self.file(port));
        let open = |path| File::options().read(true).append(true).create(true).open(path);
        let (mut stdout_port, mut stderr_port) = (open(stdout_path)?, open(stderr_path)?);
        let log = open(self.file("log"))?;
        self.qemu.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut guest = Guest(self.qemu.spawn().context("cannot start QEMU")?);

        let start = Instant::now();
        loop {
            let has_stopped = guest.0.try_wait()?.is_some();
            io::copy(&mut stdout_port, stdout)?;
            stdout.flush()?;
            io::copy(&mut stderr_port, stderr)?;
            if has_stopped {
                break;
            }
            let limit = self.timeout;
            ensure!(start.elapsed() < limit, "the guest took over {limit:?}{}", self.log_tail());
            thread::sleep(POLL_INTERVAL);
        }
        let status = fs::read_to_string(status_path).ok().and_then(|text| text.trim().parse().ok());
        status.with_context(|| format!("the guest stopped before its command{}", self.log_tail()))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// The last words of QEMU and the guest's kernel, each line after a line break.
    fn log_tail(&self) -> String {
        let log = fs::read(self.file("log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let earlier = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
        log.lines().skip(earlier).flat_map(|line| ["\n  ", line]).collect()
    }
}

/// A running QEMU, which ends with its owner.
struct Guest(Child);

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
