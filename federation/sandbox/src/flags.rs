//! The programs' command lines. Paths are relative to the control plane's folder.

use crate::credentials::{
    CA, CLIENT_CA, SERVING_CERTIFICATE, SERVING_KEY, STATIC_TOKENS, TOKEN_SIGNING_KEY, TOKEN_VERIFYING_KEY,
};

pub(crate) const KUBECONFIG: &str = "kubeconfig";
pub(crate) const ETCD_DATA: &str = "etcd-data";
/// A Unix socket needs no free port and is closed to other users. etcd wants its name to look like `host:port`.
pub(crate) const ETCD_SOCKET: &str = "etcd-clients:0";
const ETCD_PEER_SOCKET: &str = "etcd-peers:0";

/// Those that have work in a cluster without nodes. Each of the others would add watches and start-up time.
const CONTROLLERS: &[&str] = &[
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "root-ca-cert-publisher",
    "serviceaccount",
    "serviceaccount-token",
    "statefulset",
    "ttl-after-finished",
];

pub(crate) fn etcd() -> Vec<String> {
    vec![
        format!("--data-dir={ETCD_DATA}"),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        format!("--initial-advertise-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        format!("--initial-cluster=default=unix://{ETCD_PEER_SOCKET}"),
        // The data must outlast a killed etcd, but not a crash of the machine.
        "--unsafe-no-fsync".into(),
        // A lone member still waits out one election before it serves.
        "--election-timeout=500".into(),
        "--logger=zap".into(),
        "--log-level=warn".into(),
    ]
}

pub(crate) fn api_server(port: u16) -> Vec<String> {
    vec![
        format!("--etcd-servers=unix://{ETCD_SOCKET}"),
        "--bind-address=127.0.0.1".into(),
        format!("--secure-port={port}"),
        "--advertise-address=127.0.0.1".into(),
        // Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none".into(),
        format!("--tls-cert-file={SERVING_CERTIFICATE}"),
        format!("--tls-private-key-file={SERVING_KEY}"),
        format!("--client-ca-file={CLIENT_CA}"),
        format!("--token-auth-file={STATIC_TOKENS}"),
        "--authorization-mode=RBAC".into(),
        "--service-account-issuer=https://kubernetes.default.svc".into(),
        format!("--service-account-key-file={TOKEN_VERIFYING_KEY}"),
        format!("--service-account-signing-key-file={TOKEN_SIGNING_KEY}"),
        // An API server dials the Service of each webhook and API service that it is given. With the usual range, that
        // call would go to the user's own network.
        "--service-cluster-ip-range=127.96.0.0/16".into(),
        "--allow-privileged".into(),
        "--profiling=false".into(),
    ]
}

pub(crate) fn controller_manager() -> Vec<String> {
    vec![
        format!("--kubeconfig={KUBECONFIG}"),
        format!("--controllers={}", CONTROLLERS.join(",")),
        format!("--root-ca-file={CA}"),
        format!("--service-account-private-key-file={TOKEN_SIGNING_KEY}"),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        // The default of 20 a second would set the pace of start-up and of every cascading deletion.
        "--kube-api-qps=500".into(),
        "--kube-api-burst=1000".into(),
    ]
}
