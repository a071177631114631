use std::time::Duration;

use federation_testkit::{config_map, consistently, eventually, eventually_within, object};
use http::Method;
use serde_json::json;

use crate::admin;

#[tokio::test]
async fn objects_are_written_under_the_chosen_field_manager() {
    let (admin, namespace) = admin().await;
    let flags = config_map(&namespace, "flags", json!({"colour": "red"}));

    admin.as_manager("gitops").apply(&flags).await;
    let stored = admin.as_manager("person").patch(&flags, json!({"data": {"size": "2"}})).await;

    assert_eq!(stored["data"], json!({"colour": "red", "size": "2"}));
    let managers = stored["metadata"]["managedFields"].as_array().unwrap().iter().map(|entry| &entry["manager"]);
    assert_eq!(managers.collect::<Vec<_>>(), ["gitops", "person"]);
    assert_eq!(admin.try_create(&flags).await.code, 409);
    assert!(admin.delete(&flags).await);
    assert_eq!(admin.get(&flags).await, None);
}

#[tokio::test]
async fn the_server_counts_writes_by_resource_subresource_and_verb() {
    let (admin, namespace) = admin().await;
    // A kind that no controller and no other test writes.
    let ingress = object("networking.k8s.io/v1", "Ingress", &namespace, "web");
    let mut manifest = ingress.clone();
    manifest["spec"] = json!({"rules": [{"host": "web.test"}]});
    let before = admin.write_counts().await;

    let dry_run = format!("{}?dryRun=All", admin.collection_path(&ingress).await);
    admin.request(Method::POST, &dry_run, "application/json", &manifest).await.success();
    admin.apply(&manifest).await;
    admin.apply(&manifest).await;
    admin.get(&ingress).await.unwrap();
    admin.patch_subresource(&ingress, "status", json!({"status": {}})).await;

    let counted = async || admin.write_counts().await.since(&before);
    let writes = eventually("three writes are counted", counted, |writes| writes.to("ingresses") >= 3).await;
    let ingresses = writes.0.iter().filter(|(kind, _)| kind.resource == "ingresses");
    let ingresses: Vec<_> = ingresses.map(|(kind, &count)| (&*kind.subresource, &*kind.verb, count)).collect();
    assert_eq!(ingresses, [("", "APPLY", 2), ("status", "PATCH", 1)]);
}

#[tokio::test]
#[should_panic(expected = "until it is even; last saw 7")]
async fn a_wait_that_fails_shows_the_last_value() {
    eventually_within(Duration::from_millis(200), "it is even", async || 7, |number| number % 2 == 0).await;
}

#[tokio::test]
#[should_panic(expected = "saw 2")]
async fn a_condition_that_must_last_fails_when_it_ends() {
    let mut looks = 1..;
    consistently(Duration::from_secs(5), "it is small", async || looks.next().unwrap(), |&look| look < 2).await;
}
