//! Writes the command's man pages and shell completions under a prefix such as `/usr/local`.
//!
//!     cargo run --example manual -- PREFIX

use std::fs::{File, create_dir_all};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "slicestat"),
    (Shell::Fish, "fish/vendor_completions.d", "slicestat.fish"),
    (Shell::Zsh, "zsh/vendor-completions", "_slicestat"),
];

fn main() -> Result<()> {
    let share = PathBuf::from(std::env::args_os().nth(1).context("name the prefix to write under")?).join("share");
    let folder = |name| create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(slicestat::command(), folder("man/man1")?)?;
    for (shell, name, file) in COMPLETIONS {
        clap_complete::generate(
            shell,
            &mut slicestat::command(),
            "slicestat",
            &mut File::create(folder(name)?.join(file))?,
        );
    }
    Ok(())
}
