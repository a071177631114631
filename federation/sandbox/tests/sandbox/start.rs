//! Starts that fail, and starts in a folder of the user's.

use federation_sandbox::{ControlPlane, Error, Programs};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};

#[tokio::test]
async fn a_failed_start_quotes_the_log() {
    let real = Programs::locate().unwrap();
    let confused = Programs { api_server: real.kubectl.clone(), ..real };

    let message = ControlPlane::start(&confused, "broken", None).await.err().unwrap().to_string();

    assert!(message.starts_with("kube-apiserver of control plane broken exited"), "{message}");
    assert!(message.contains("unknown flag: --etcd-servers"), "{message}");
}

#[tokio::test]
async fn a_folder_serves_one_control_plane_at_a_time_and_each_starts_empty() {
    let (programs, dir) = (Programs::locate().unwrap(), tempfile::tempdir().unwrap());
    let start = || ControlPlane::start(&programs, "kept", Some(dir.path()));
    let identity = async |plane: &ControlPlane| {
        let namespaces = Api::<Namespace>::all(Client::try_from(plane.config()).unwrap());
        namespaces.get("kube-system").await.unwrap().metadata.uid
    };

    let first = start().await.unwrap();
    assert!(matches!(start().await, Err(Error::DirInUse { .. })));
    let (first_identity, log) = (identity(&first).await, first.api_server().log());
    drop(first);
    assert!(log.exists());

    assert_ne!(identity(&start().await.unwrap()).await, first_identity);
}
