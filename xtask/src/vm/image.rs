//! Prepares what a guest boots: Debian's kernel, and an initramfs of busybox, our files and one command.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use super::{Kernel, Machine};
use crate::option_value;
use crate::project::Project;
use crate::setup::apt::{self, Archive};

const TEXT_FILES: [(&str, &str); 4] = [
    ("init", include_str!("init.sh")),
    ("etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"),
    ("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
    ("etc/hosts", "127.0.0.1 localhost\n"),
];

/// The kernel, its modules for overlays and loop devices, and busybox of one kind of guest.
pub struct Image(PathBuf);

impl Image {
    pub fn fetch(project: &Project, machine: &Machine) -> Result<Self> {
        let (series, arch) = (option_value(&machine.kernel), machine.arch.debian_name());
        let folder = project.cached(&format!("guest-{series}-{arch}-with-loop"), |folder| {
            let sh = &project.sh;
            let unpacked = sh.create_temp_dir()?;
            let unpacked = unpacked.path();
            let mut archive = Archive::open(project, arch)?;
            archive.unpack(&["busybox-static"], unpacked)?;
            let release = format!(r"{}\..*-cloud-{arch}", series.replace('.', r"\."));
            let mut pattern = format!("^linux-image-{release}-unsigned$");
            match machine.kernel {
                Kernel::V5_10 => archive = archive.switch_to("bullseye")?,
                Kernel::V6_1 | Kernel::V6_12 => {}
                Kernel::V7_3 => {
                    archive = archive.switch_to("trixie-backports")?;
                    pattern = format!("^linux-binary-{release}$");
                }
            }
            archive.unpack(&[&archive.newest(&pattern)?], unpacked)?;

            sh.create_dir(folder)?;
            let kernel = cmd!(sh, "find {unpacked} -type f -name vmlinuz*").read()?;
            sh.copy_file(kernel, folder.join("vmlinuz"))?;
            let modules = sh.create_dir(folder.join("modules"))?;
            for module in cmd!(sh, "find {unpacked} -type f ( -name overlay.ko* -o -name loop.ko* )").read()?.lines() {
                sh.copy_file(module, &modules)?;
            }
            Ok(sh.copy_file(unpacked.join("bin/busybox"), folder)?)
        })?;
        Ok(Self(folder))
    }

    pub fn kernel(&self) -> PathBuf {
        self.0.join("vmlinuz")
    }

    /// Writes an initramfs that runs `command` with `files` on its PATH.
    pub fn write_initramfs(
        &self,
        project: &Project,
        files: &[PathBuf],
        command: &[OsString],
        output: &Path,
    ) -> Result<()> {
        apt::install(project, &["cpio"])?;
        let sh = &project.sh;
        let root = sh.create_temp_dir()?;
        let _inside = sh.push_dir(root.path());
        sh.copy_file(self.0.join("busybox"), sh.create_dir("bin")?)?;
        for module in sh.read_dir(self.0.join("modules"))? {
            sh.copy_file(module, sh.create_dir("modules")?)?;
        }
        let usr_bin = sh.create_dir("usr/bin")?;
        for file in files {
            sh.copy_file(file, &usr_bin)?;
        }
        for (path, text) in TEXT_FILES {
            sh.write_file(path, text)?;
        }
        fs::set_permissions(root.path().join("init"), Permissions::from_mode(0o755))?;
        sh.write_file("command", exec_script(command))?;

        // Whatever the host's umask, the guest's `nobody` can run things.
        cmd!(sh, "chmod -R a+rX .").quiet().run()?;
        let names = cmd!(sh, "find . -print0").output()?.stdout;
        let cpio = cmd!(sh, "cpio --create --null --quiet --format=newc --owner=0:0 -O {output}");
        Ok(cpio.stdin(names).quiet().run()?)
    }
}

/// A shell script that becomes `command`, whatever bytes its words hold.
fn exec_script(command: &[OsString]) -> Vec<u8> {
    let mut script = b"exec".to_vec();
    for word in command {
        let between_quotes: Vec<_> = word.as_bytes().split(|&byte| byte == b'\'').collect();
        script.extend([&b" '"[..], &between_quotes.join(&br"'\''"[..]), b"'"].concat());
    }
    script
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_gives_back_awkward_words_unchanged() {
        let words: [&[u8]; 6] = [b"a b", b"it's", b"", b"\"$HOME\" `x` \\ *", b"1\n2", b"\xff''"];
        let command = [&[&b"printf"[..], b"%s|"], &words[..]].concat();
        let command: Vec<_> = command.iter().map(|word| OsStr::from_bytes(word).into()).collect();
        let script = exec_script(&command);
        let output = Command::new("sh").arg("-c").arg(OsStr::from_bytes(&script)).output().unwrap();
        assert_eq!(output.stdout, [words.join(&b'|'), b"|".to_vec()].concat());
    }
}
