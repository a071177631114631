//! What a client that keeps running meets: credentials that end, and a server that sends it away or falls ill.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use federation_deliver::{Connection, ProbeError};
use federation_runtime::{Api, ApiError, Request, client::Dialer, config::kubeconfig::Kubeconfig};
use federation_testkit::{Cluster, Process, eventually, kubectl_program, object, unique};
use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::stage::*;

async fn connect(stage: &Stage, user: &Value) -> Api {
    let file = stage.write(&unique("lasting"), &kubeconfig(&stage.ordinary_cluster(), user).to_string());
    let context = Kubeconfig::load(Some(&file)).unwrap().context(None, "").unwrap();
    Api::new(Dialer::load(&context.config).await.unwrap())
}

/// It asks with a POST, which is repeated only where a write would be.
async fn user_of(api: &Api) -> Result<String, ApiError> {
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let review: Value = serde_json::from_slice(&api.send(Request::create(path.into(), "test", "{}".into())).await?)?;
    Ok(review["status"]["userInfo"]["username"].as_str().unwrap().into())
}

pub async fn a_plugins_certificate_is_replaced_when_it_ends(stage: &Stage) {
    let end = json!({"expirationTimestamp": Timestamp::now() + Duration::from_secs(2)});
    let api = connect(stage, &stage.plugin("ending.json", with(&stage.certificate_status("alice"), end))).await;
    stage.set_credential("ending.json", stage.certificate_status("bob"));
    let _opens_a_connection = user_of(&api).await.unwrap();
    eventually("the next certificate is in use", async || user_of(&api).await.unwrap(), |user| user == "bob").await;
    assert_eq!(stage.runs_of("ending.json"), 2);
}

pub async fn a_refused_token_is_replaced_without_a_failed_request(stage: &Stage) {
    let (admin, account) = (Cluster::new(stage.plane.access()), object("v1", "ServiceAccount", "default", "brief"));
    admin.create(&account).await;
    let mut kubectl = stage.command(kubectl_program(), stage.plane.kubeconfig_path());
    let token = Process::spawn(kubectl.args(["create", "token", "brief"])).wait().await.success();
    let from_plugin = connect(stage, &stage.plugin("revoked.json", json!({"token": token}))).await;
    let from_file = connect(stage, &json!({"tokenFile": stage.write("revoked.token", &token)})).await;
    stage.set_credential("revoked.json", json!({"token": "of-dave"}));
    stage.write("revoked.token", "of-dave");
    for api in [&from_plugin, &from_file] {
        assert_eq!(user_of(api).await.unwrap(), "system:serviceaccount:default:brief");
    }

    // The server remembers a good token for ten seconds.
    admin.delete(&account).await;
    for api in [&from_plugin, &from_file] {
        eventually("the next token is in use", async || user_of(api).await.unwrap(), |user| user == "dave").await;
    }
    assert_eq!(stage.runs_of("revoked.json"), 2);
}

pub async fn a_token_that_never_works_does_not_run_the_plugin_for_each_request(stage: &Stage) {
    let api = connect(stage, &stage.plugin("wrong.json", json!({"token": "of-nobody"}))).await;
    for _ in 0..10 {
        assert_eq!(user_of(&api).await.unwrap_err().code(), Some(401));
    }
    assert!(stage.runs_of("wrong.json") <= 2);
}

pub async fn renewed_oidc_tokens_are_left_for_kubectl(stage: &Stage) {
    let mut expected = kubeconfig(&stage.ordinary_cluster(), &stage.oidc_user("by-header", "first"));
    expected["unknown"] = json!(["yes", "0644", ""]);
    let (file, link) = (stage.write("oidc.yaml", &expected.to_string()), stage.path("oidc-link.yaml"));
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    let context = Kubeconfig::load(Some(&link)).unwrap().context(None, "").unwrap();
    assert_eq!(user_of(&Api::new(Dialer::load(&context.config).await.unwrap())).await.unwrap(), "olga");

    let settings = &mut expected["users"][0]["user"]["auth-provider"]["config"];
    *settings = with(settings, json!({"id-token": valid_id_token(), "refresh-token": "next"}));
    assert_eq!(serde_saphyr::from_str::<Value>(&stage.read("oidc.yaml")).unwrap(), expected);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(link.is_symlink() && !stage.path("oidc-link.yaml.lock").exists());
    let mut kubectl = stage.command(kubectl_program(), link);
    assert!(Process::spawn(kubectl.args(["auth", "whoami"])).wait().await.success().contains("olga"));
}

pub async fn no_request_fails_over_a_goaway(stage: &Stage) {
    let api = connect(stage, &json!({"token": "of-carol"})).await;
    let users = stream::repeat(&api).take(600).map(user_of).buffer_unordered(8);
    let failures: Vec<_> = users.filter_map(async |user| user.err()).collect().await;
    assert!(failures.is_empty(), "{failures:?}");
}

pub async fn a_probe_names_the_check_that_fails(stage: &Stage) {
    let connection = Connection::over(connect(stage, &json!({"token": stage.plane.access().token})).await);
    stage.plane.etcd().stop();
    // A probe that still finds the server well then hangs on its read of a namespace.
    let failing = async || match connection.probe("default", Duration::from_secs(4)).await {
        Err(ProbeError::Unhealthy(checks)) => checks,
        _ => Vec::new(),
    };
    eventually("etcd is named", failing, |checks| checks.iter().any(|check| check == "etcd")).await;
}
