//! What a member says is its own in a namespace.

use std::time::Duration;

use federation_deliver::{Answer, Connection, MemberClient, PushMember, Query};
use federation_runtime::{Api, client::Dialer};
use federation_testkit::object;
use serde_json::json;

use crate::fixtures::*;

#[tokio::test]
async fn own_objects_are_of_any_type_and_what_cannot_be_listed_is_not_empty() {
    let f = two_members().without_manager().start().await;
    let namespace = f.namespace().await;
    f.a.create(&object("v1", "Namespace", "", &namespace)).await;
    let member =
        PushMember::new(&Connection::over(Api::new(Dialer::load(&f.a.relay.access().config()).await.unwrap())));
    let ask = async || {
        let query = Query::OwnObjects { namespace: namespace.clone(), federation: "us".into() };
        match member.query(query, Duration::from_secs(60)).await {
            Ok(Answer::Occupants(names)) => Some(names),
            _ => None,
        }
    };

    let mut copy = settings(&namespace, "copy");
    copy["metadata"]["labels"] = json!({MANAGED: "true"});
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "copy", "uid": uid(&f.a.create(&copy).await)});
    let mut owned = object("v1", "Secret", &namespace, "owned");
    owned["metadata"]["ownerReferences"] = json!([owner]);
    let lease = object("coordination.k8s.io/v1", "Lease", &namespace, "leader");
    for harmless in [owned, lease, settings(&namespace, "istio-ca-root-cert")] {
        f.a.create(&harmless).await;
    }
    assert_eq!(ask().await.unwrap(), [""; 0]);

    let down = f.a.relay.on(|request| request.path == "/apis/policy/v1").fail_with(503, "down");
    assert_eq!(ask().await.unwrap(), ["unknown objects of policy/v1, which does not answer"]);
    down.lift();
    let hidden = f.a.relay.on(|request| request.resource == "roles").fail_with(404, "no route");
    assert_eq!(ask().await, None);
    hidden.lift();

    f.a.create(&object("rbac.authorization.k8s.io/v1", "Role", &namespace, "reader")).await;
    assert_eq!(ask().await.unwrap(), ["Role reader"]);
}
