//! Checks that imports point one way: a module uses only those that `lib.rs` declares after it.

use std::fs;
use std::path::{Path, PathBuf};

/// The source files of a module, without its tests and what only they and the fuzzer use.
fn sources(path: &Path) -> Vec<PathBuf> {
    if ["tests", "exercise"].iter().any(|name| path.file_stem().is_some_and(|stem| stem == *name)) {
        return Vec::new();
    }
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

#[test]
fn no_module_imports_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<_> = lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let (mut imports, mut upward) = (0, Vec::new());
    for (index, layer) in layers.iter().enumerate() {
        for file in sources(&root.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for path in code.flat_map(|line| line.split("crate::").skip(1)) {
                let target = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                imports += 1;
                upward
                    .extend((!layers[index..].contains(&target)).then(|| format!("{}: crate::{path}", file.display())));
            }
        }
    }
    assert!(imports > 100 && upward.is_empty(), "{}", upward.join("\n"));
}
