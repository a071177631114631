//! A control plane that has many certificates and users, and the small servers around it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use federation_sandbox::{ControlPlane, Programs};
use federation_testkit::Process;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::stand_ins::StandIns;

pub const EXEC_V1: &str = "client.authentication.k8s.io/v1";

pub struct Stage {
    pub plane: ControlPlane,
    pub stand_ins: StandIns,
    /// It has what `certificates.sh` makes, and the kubeconfigs.
    folder: TempDir,
}

/// A JSON Web Token that ends at this Unix time. The API server knows one of them as a static token.
pub fn id_token(end: u64) -> String {
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": end}).to_string()))
}

pub fn valid_id_token() -> String {
    id_token(4_000_000_000)
}

impl Stage {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let script = include_str!("certificates.sh");
        let mut openssl = Process::spawn(Command::new("bash").args(["-c", script]).current_dir(&folder));
        let plane = ControlPlane::start(&Programs::locate().unwrap(), "stage", None).await.unwrap();
        openssl.wait().await.success();
        let stage = Self { plane, stand_ins: StandIns::start(valid_id_token()).await, folder };

        let (admin, oidc) = (&stage.plane.access().token, valid_id_token());
        let users = format!("{admin},admin,1,system:masters\nof-carol,carol,2\nof-dave,dave,3\n{oidc},olga,4\n");
        let authorities = stage.read("ca.crt") + &stage.read("p521-ca.crt");
        let mut flags = vec![
            format!("--token-auth-file={}", stage.write("users.csv", &users).display()),
            format!("--client-ca-file={}", stage.write("client-cas.crt", &authorities).display()),
            // The most that it allows: after one request in fifty, it has the client reconnect.
            "--goaway-chance=0.02".into(),
        ];
        for name in stage.read("servers").lines() {
            flags.push(format!("--tls-sni-cert-key={0}.crt,{0}.key:{name}.test", stage.path(name).display()));
        }
        stage.write("own-ca.crt", &stage.plane.access().ca_pem);
        stage.write("stand-in-ca.crt", &stage.stand_ins.ca_pem);
        stage.plane.api_server().stop();
        stage.plane.start_api_server_with(&flags.iter().map(String::as_str).collect::<Vec<_>>()).await.unwrap();
        stage
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn base64(&self, name: &str) -> String {
        BASE64_STANDARD.encode(self.read(name))
    }

    pub fn write(&self, name: &str, content: &str) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// The cluster, by the certificate that it presents for `name`.
    pub fn cluster(&self, name: &str, trusted: &str) -> Value {
        let (server, trusted) = (&self.plane.access().url, format!("{trusted}.crt"));
        json!({"server": server, "tls-server-name": format!("{name}.test"), "certificate-authority": trusted})
    }

    /// The cluster, by its ordinary certificate.
    pub fn ordinary_cluster(&self) -> Value {
        json!({"server": self.plane.access().url, "certificate-authority": "own-ca.crt"})
    }

    /// A user whose plugin prints the file `name`, and adds a line to `name.runs`.
    pub fn plugin(&self, name: &str, status: Value) -> Value {
        self.set_credential(name, status);
        let script = self.path("login");
        if !script.exists() {
            self.write("login", "#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >>\"$1.runs\"\nexec /bin/cat \"$1\"\n");
            fs::set_permissions(script, PermissionsExt::from_mode(0o700)).unwrap();
        }
        let arguments = [self.path(name)];
        json!({"exec": {"apiVersion": EXEC_V1, "command": "./login", "args": arguments, "interactiveMode": "Never"}})
    }

    pub fn set_credential(&self, name: &str, status: Value) {
        self.write(name, &json!({"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status}).to_string());
    }

    pub fn runs_of(&self, name: &str) -> usize {
        self.read(&format!("{name}.runs")).lines().count()
    }

    /// The status of an ExecCredential with this client's certificate.
    pub fn certificate_status(&self, name: &str) -> Value {
        let [certificate, key] = ["crt", "key"].map(|ending| self.read(&format!("{name}.{ending}")));
        json!({"clientCertificateData": certificate, "clientKeyData": key})
    }

    /// A user with the `oidc` auth-provider, whose ID token has expired.
    pub fn oidc_user(&self, client: &str, refresh_token: &str) -> Value {
        json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": self.stand_ins.secure, "idp-certificate-authority": self.path("stand-in-ca.crt"),
            "client-id": client, "client-secret": "s&t", "id-token": id_token(1), "refresh-token": refresh_token,
        }}})
    }

    /// A command that has no environment but its kubeconfig, and runs in another folder than that.
    pub fn command(&self, program: impl AsRef<Path>, kubeconfig: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("KUBECONFIG", kubeconfig).env("HOME", self.folder()).current_dir("/");
        command
    }
}

pub fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    })
}

pub fn certificate_user(certificate: &str, key: &str) -> Value {
    json!({"client-certificate": certificate, "client-key": key})
}

/// The fields of `base`, and those of `more` over them.
pub fn with(base: &Value, more: Value) -> Value {
    let mut both = base.clone();
    both.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    both
}
