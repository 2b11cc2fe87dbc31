//! Packs a static binary into the image of `deploy/Containerfile`, in the format that `docker save` writes.
//! It needs no container engine.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use xshell::cmd;

use super::{Parts, VERSION, epoch_s, place};
use crate::project::Project;

pub fn write(project: &Project, parts: &Parts, notices: &Path, output: &Path) -> Result<()> {
    let (sh, folder, epoch_s) = (&project.sh, project.sh.create_temp_dir()?, epoch_s(project));
    let _inside = sh.push_dir(folder.path());
    let tar = || cmd!(sh, "tar --create --owner=0 --group=0 --numeric-owner --mtime=@{epoch_s}").quiet();
    place(project, parts.binary, folder.path(), "slicestat", "755")?;
    place(project, notices, folder.path(), "copyright", "644")?;
    tar().args(["--file=layer.tar", "copyright", "slicestat"]).run()?;

    let digest = &cmd!(sh, "sha256sum layer.tar").read()?[..64];
    let config = json!({
        "architecture": parts.arch.debian_name(),
        "os": "linux",
        "created": cmd!(sh, "date --utc --date=@{epoch_s} +%FT%TZ").read()?,
        "config": {"Entrypoint": ["/slicestat"], "Cmd": ["serve"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let tag = format!("localhost/slicestat:{VERSION}");
    sh.write_file("config.json", config.to_string())?;
    sh.write_file(
        "manifest.json",
        json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]).to_string(),
    )?;
    Ok(tar().args(["--mode=644", "--file"]).arg(output).args(["manifest.json", "config.json", "layer.tar"]).run()?)
}
