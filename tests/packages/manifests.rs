//! Checks the Kubernetes manifests against this build of slicestat.

use slicestat_tests::slicestat;

use crate::{VERSION, listed, stdout};

#[test]
fn they_name_this_version_and_valid_arguments() {
    for file in ["daemonset.yaml", "sidecar.yaml"] {
        let manifest = std::fs::read_to_string(format!("../deploy/{file}")).unwrap();
        assert!(manifest.contains(&format!("slicestat:{VERSION}\n")), "{file} names another version");
        stdout(slicestat(&listed(file, "args").join(" ")).arg("--check"));
    }
}
