//! Locates the checkout and the cache, and makes the commands that run in them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use xshell::{Cmd, Shell, cmd};

/// The file that marks a folder of the cache as complete.
const COMPLETE: &str = ".complete";

pub struct Project {
    /// Runs commands in `root`.
    pub sh: Shell,
    pub root: PathBuf,
    /// Outside the checkout, so that every clone shares it.
    pub cache: PathBuf,
}

impl Project {
    pub fn locate() -> Result<Self> {
        let xtask = env::var_os("CARGO_MANIFEST_DIR").context("start this as `cargo xtask`")?;
        let root = Path::new(&xtask).join("..").canonicalize()?;
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("no folder for the cache: set HOME or XDG_CACHE_HOME")?;
        let sh = Shell::new()?;
        sh.change_dir(&root);
        let cache = sh.create_dir(cache.join("slicestat"))?.canonicalize()?;
        Ok(Self { sh, root, cache })
    }

    /// Cargo, without the variables that describe xtask's own package. Some build scripts watch
    /// those, and would run again after each plain `cargo build`.
    pub fn cargo(&self, subcommand: &str) -> Cmd<'_> {
        let describes_xtask = |name: &OsString| {
            let name = name.to_string_lossy();
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        };
        let names = env::vars_os().map(|(name, _)| name).filter(describes_xtask);
        names.fold(cmd!(self.sh, "cargo {subcommand}").quiet(), Cmd::env_remove)
    }

    /// `program`, through sudo when not root. sudo drops all variables but the given ones.
    pub fn as_root(&self, variables: &[(&str, &OsStr)], program: impl AsRef<OsStr>) -> Cmd<'_> {
        let is_root = fs::metadata("/proc/self").is_ok_and(|this| this.uid() == 0);
        let env = if is_root { cmd!(self.sh, "env") } else { cmd!(self.sh, "sudo env") };
        let assignments = variables.iter().map(|(name, value)| [name.as_ref(), *value].join("=".as_ref()));
        env.args(assignments).arg(program).quiet()
    }

    /// The cache's folder `name`. Unless that is complete, `fill` first creates it from nothing.
    pub fn cached(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let folder = self.cache.join(name);
        let _lock = self.lock(name)?;
        if !self.is_cached(name) {
            eprintln!("Setting up {}", folder.display());
            self.sh.remove_path(&folder)?;
            fill(&folder).with_context(|| format!("could not set up {name}"))?;
            self.sh.write_file(folder.join(COMPLETE), "")?;
        }
        Ok(folder)
    }

    pub fn is_cached(&self, name: &str) -> bool {
        self.cache.join(name).join(COMPLETE).exists()
    }

    /// Keeps other xtasks away from the cache's entry `name` until the result is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let path = self.sh.create_dir(self.cache.join("locks"))?.join(name);
        let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another xtask to finish with {name}");
                file.lock()?;
            }
            outcome => outcome?,
        }
        Ok(file)
    }
}

/// The value of PATH with `folders` in front.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(folders.into_iter().chain(env::split_paths(&path)))?)
}

pub fn is_on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
