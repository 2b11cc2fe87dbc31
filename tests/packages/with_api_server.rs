//! Submits the Kubernetes manifests to a real API server on loopback.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::Child;

use serde_json::Value;
use slicestat_tests::{outcome, wait_until};

use crate::{command, stdout};

struct ApiServer {
    processes: Vec<Child>,
    folder: tempfile::TempDir,
    port: u16,
}

impl ApiServer {
    fn start() -> Self {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, client, peer] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let mut server = Self { processes: Vec::new(), folder: tempfile::tempdir().unwrap(), port };
        let folder = server.folder.path().to_owned();
        stdout(command("openssl genrsa -out key 2048").current_dir(&folder));
        let token = stdout(&mut command("openssl rand -hex 16"));
        fs::write(folder.join("tokens"), format!("{},test,1,system:masters\n", token.trim())).unwrap();
        fs::write(folder.join("header"), format!("Authorization: Bearer {token}")).unwrap();
        let (client, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let etcd = format!(
            "etcd --listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let api = format!(
            "kube-apiserver --etcd-servers {client} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
             --secure-port {port} --cert-dir . --endpoint-reconciler-type none --token-auth-file tokens \
             --authorization-mode RBAC --service-account-issuer test --service-account-key-file key \
             --service-account-signing-key-file key --disable-admission-plugins ServiceAccount"
        );
        let log = File::create(folder.join("log")).unwrap();
        for line in [etcd, api] {
            server
                .processes
                .push(command(&line).current_dir(&folder).stderr(log.try_clone().unwrap()).spawn().unwrap());
        }
        wait_until("the API server has its default namespace", || {
            let have_ended = server.processes.iter_mut().any(|process| process.try_wait().unwrap().is_some());
            assert!(!have_ended, "{}", fs::read_to_string(folder.join("log")).unwrap());
            std::thread::sleep(std::time::Duration::from_millis(200));
            server.request("api/v1/namespaces/default", "")["kind"] == "Namespace"
        });
        server
    }

    /// Null if there is no answer.
    fn request(&self, path: &str, options: &str) -> Value {
        let line = format!(
            "curl --silent --noproxy * --cacert apiserver.crt --header @header {options} https://127.0.0.1:{}/{path}",
            self.port
        );
        serde_json::from_str(&outcome(command(&line).current_dir(&self.folder)).stdout).unwrap_or_default()
    }

    /// What it would store, or else why it would not.
    fn try_to_create(&self, collection: &str, manifest: &str) -> Value {
        fs::write(self.folder.path().join("manifest"), manifest).unwrap();
        let path = format!("{collection}?dryRun=All&fieldValidation=Strict");
        self.request(&path, "--header Content-Type:application/yaml --data-binary @manifest")
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

#[test]
fn the_manifests_are_accepted_and_a_misspelling_is_refused() {
    let server = ApiServer::start();
    for (file, kind, collection) in [
        ("daemonset.yaml", "DaemonSet", "apis/apps/v1/namespaces/default/daemonsets"),
        ("sidecar.yaml", "Pod", "api/v1/namespaces/default/pods"),
    ] {
        let manifest = fs::read_to_string(format!("../deploy/{file}")).unwrap();
        let accepted = server.try_to_create(collection, &manifest);
        assert_eq!(accepted["kind"], kind, "{accepted}");
        let refused = server.try_to_create(collection, &manifest.replace("runAsUser", "runAsUsr"));
        assert!(refused["message"].as_str().is_some_and(|message| message.contains("runAsUsr")), "{refused}");
    }
}
