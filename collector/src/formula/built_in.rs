//! Embeds the catalogue's TOML files in the binary.

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../catalogue/", $name, ".toml")))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "common" "generic"
    "neoverse" "neoverse-n1" "neoverse-v1" "neoverse-v2" "neoverse-n2" "neoverse-n2-r0p2" "neoverse-v3"
    "zen2" "zen3" "zen4" "zen5"
    "intel" "skylake-sp" "skylake-sp-smt" "ice-lake-sp" "sapphire-rapids"
);

pub(super) fn file_text(name: &str) -> &'static str {
    FILES.iter().find(|(file, _)| *file == name).expect("the tests load every model's files").1
}
