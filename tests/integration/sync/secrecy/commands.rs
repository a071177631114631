//! The commands that read, write or delete a Secret, when they fail.

use federation_testkit::{Federation, Request};
use serde_json::json;

use super::{echo, objects::secret};
use crate::canary::{PIN, Search, WORD};

pub async fn fail_to_federate(f: &Federation, namespace: &str, search: &mut Search) {
    f.host.create(&secret(namespace, "source")).await;
    let federate = ["federate", "secrets", "source", "--namespace", namespace];
    let read = || f.host.relay.on(|it| it.resource == "secrets" && it.name == "source").times(1);
    read().fail_with(500, &echo());
    search.cli(f, &federate).await.failure("cannot read Secret");
    // Deeper than a decoder goes.
    read().answer(|_| (0..200).fold(json!(WORD), |inner, _| json!([inner])));
    search.cli(f, &federate).await.failure("not the expected JSON");
    let creates = |request: &Request| request.method == "POST" && request.resource == "federatedsecrets";
    f.host.relay.on(creates).times(1).fail_with(422, &echo());
    search.cli(f, &federate).await.failure("cannot create FederatedSecret");

    let file = f.scratch().join("broken.yaml");
    let path = file.to_str().unwrap();
    for (text, arguments, words) in [
        (format!("kind: Secret\nstringData:\n  a: {WORD}: {PIN}\n"), ["federate", "-f"], "not valid YAML"),
        (format!("users:\n- name: me\n  user: {WORD}\n"), ["uninstall", "--kubeconfig"], "wrong type or value"),
    ] {
        std::fs::write(&file, text).unwrap();
        search.cli(f, &[arguments[0], arguments[1], path]).await.failure(words);
    }
}

/// Admission sees the Secret that is being deleted, which holds the member's token or its join token.
pub async fn fail_to_unjoin(f: &Federation, search: &mut Search) {
    let keeper = if f.is_pull() { &f.a } else { &f.host };
    let refusal = keeper.relay.on(|it| it.method == "DELETE" && it.resource == "secrets").fail_with(403, &echo());
    search.cli(f, &["unjoin", "a"]).await.failure("cannot delete Secret");
    assert!(refusal.hits() > 0);
}
