//! What `doctor` says of copies that an earlier release has written.

use federation_crds::marks::{FIELD_MANAGER, FIELDS_ANNOTATION};
use federation_testkit::object;

use super::*;

#[tokio::test]
async fn doctor_names_a_job_that_keeps_a_field_of_an_earlier_template() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let jobs = ["stale", "sound"].map(|name| {
        let mut job = object("batch/v1", "Job", &namespace, name);
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "shop:1"}]});
        job["spec"] = json!({"template": {"spec": pod}});
        job
    });
    for job in &jobs {
        place(&f, job, &["a"]).await;
    }
    f.manager.stop().await;

    // An earlier release kept no record of its fields, and its apply left `serviceAccount`, from which the server
    // restores a dropped `serviceAccountName`.
    let earlier_release = f.a.as_manager(FIELD_MANAGER);
    for mut job in jobs {
        let delivered = f.a.get(&job).await.unwrap();
        job["metadata"]["labels"] = json!({MANAGED: "true"});
        job["metadata"]["annotations"] = delivered["metadata"]["annotations"].clone();
        job["metadata"]["annotations"].as_object_mut().unwrap().remove(FIELDS_ANNOTATION);
        f.a.delete(&job).await;
        f.a.wait_until_gone(&job).await;
        if job["metadata"]["name"] == "stale" {
            let mut earlier = job.clone();
            earlier["spec"]["template"]["spec"]["serviceAccountName"] = json!("admin");
            earlier_release.apply(&earlier).await;
        }
        earlier_release.apply(&job).await;
    }

    let told = json_of(&on_host(&f, None, &["doctor", "-o", "json"]).await);
    let of_copies = told["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] == "copies");
    assert_eq!(
        Value::from_iter(of_copies.map(|finding| finding["message"].clone())),
        json!([format!("these Jobs may keep fields of an earlier template: Job {namespace}/stale in a")])
    );
}
