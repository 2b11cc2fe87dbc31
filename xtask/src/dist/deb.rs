//! Packs a static binary into a Debian package, with its service, man pages and completions.

use std::path::Path;

use anyhow::Result;
use xshell::cmd;

use super::{Parts, VERSION, epoch_s, place};
use crate::project::Project;

const CONFIGURATION: &str = "etc/slicestat/serve.toml";

pub fn write(project: &Project, parts: &Parts, notices: &Path, output: &Path) -> Result<()> {
    let (sh, folder) = (&project.sh, project.sh.create_temp_dir()?);
    let (root, manual) = (folder.path(), parts.manual);
    place(project, parts.binary, root, "usr/bin/slicestat", "755")?;
    place(project, notices, root, "usr/share/doc/slicestat/copyright", "644")?;
    place(project, "deploy/serve.toml", root, CONFIGURATION, "644")?;
    place(project, "deploy/slicestat.service", root, "lib/systemd/system/slicestat.service", "644")?;
    cmd!(sh, "{manual} {root}/usr").quiet().run()?;
    cmd!(sh, "gzip --recursive --no-name --best {root}/usr/share/man").quiet().run()?;

    let usage = cmd!(sh, "du --summarize --apparent-size --block-size=1K {root}").read()?;
    let (size_kib, arch) = (usage.split('\t').next().unwrap_or_default(), parts.arch.debian_name());
    let control = sh.read_file("deploy/debian/control")?;
    let control = format!("{control}Version: {VERSION}\nArchitecture: {arch}\nInstalled-Size: {size_kib}\n");
    sh.write_file(root.join("DEBIAN/control"), control)?;
    sh.write_file(root.join("DEBIAN/conffiles"), format!("/{CONFIGURATION}\n"))?;
    for script in ["postinst", "prerm", "postrm"] {
        place(project, format!("deploy/debian/{script}"), root, &format!("DEBIAN/{script}"), "755")?;
    }
    cmd!(sh, "chmod -R u=rwX,go=rX {root}").quiet().run()?;
    let build = cmd!(sh, "dpkg-deb --root-owner-group -Zgzip --build {root} {output}");
    Ok(build.env("SOURCE_DATE_EPOCH", epoch_s(project)).quiet().ignore_stdout().run()?)
}
