//! `diff`. Each forecast is held against what the manager then does.

use std::time::Duration;

use federation_deliver::{Connection, MemberClient, PushMember, Query, TypeSyncSpec};
use federation_plan::{
    copy::{AdoptionPolicy, Desired},
    kinds::Target,
};
use federation_runtime::{Api, Key, Resource, client::Dialer};
use federation_testkit::{federated, object};

use super::*;
use crate::{releases::put_in_ring, tenants::token_for};

async fn diff(f: &Federation, objects: &[&Value], flags: &[&str]) -> Output {
    let path = f.scratch().join("objects.yaml");
    std::fs::write(&path, objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>()).unwrap();
    on_host(f, None, &[&["diff", "-f", path.to_str().unwrap()], flags].concat()).await
}

/// Each change as `Effect Kind name members`.
fn changes(output: &Output) -> Vec<String> {
    let line = |change: &Value| {
        let [effect, kind, object] = ["effect", "kind", "object"].map(|field| change[field].as_str().unwrap());
        let members: String =
            change["clusters"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
        format!("{effect} {kind} {} {members}", object.rsplit('/').next().unwrap())
    };
    json_of(output)["changes"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn diff_foretells_what_files_would_do_in_push_and_pull_members_and_writes_nothing() {
    let (f, namespace) = mixed_fleet(two_members().config(json!({"deletionGuard": {"bulkLimit": 1}}))).await;
    let (config, web, namespace) =
        (settings(&namespace, "app"), workload("Deployment", &namespace, "web"), &*namespace);
    let (mut app, mut secret) = (federated(&config, &["*"]), federated(&login(namespace, "hunter2"), &["a", "b"]));
    let mut ringed = ["one", "two"].map(|name| federated(&settings(namespace, name), &[]));
    put_in_ring(&f, "b", "prod").await;
    for object in &mut ringed {
        object["spec"]["placement"] = json!({"clusterSelector": {"matchLabels": {"ring": "prod"}}});
    }
    for object in [&app, &secret, &ringed[0], &ringed[1], &federated(&web, &["*"])] {
        deliver(&f, object).await;
    }
    f.settle().await;
    f.forget_requests();
    let same = diff(&f, &[&app, &secret], &[]).await;
    assert_eq!((same.code, same.stdout.trim()), (Some(0), "Copies: 5 unchanged"), "{same:?}");

    app["spec"]["template"]["data"]["mode"] = json!("second");
    app["spec"]["placement"] = place_on(&["a", "b"])["spec"]["placement"].take();
    secret["spec"]["template"]["stringData"]["password"] = json!("hunter3");
    let mut invalid = federated(&settings(namespace, "invalid"), &["b"]);
    invalid["spec"]["template"]["data"]["no spaces"] = json!("");
    let new = federated(&settings(namespace, "new"), &["*"]);
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, "web");
    let weights = json!({"a": {"weight": 1}, "b": {"weight": 2}});
    preference["spec"] =
        json!({"targetKind": "FederatedDeployment", "totalReplicas": 9, "clusters": weights, "rebalance": true});
    let edits = [&app, &secret, &invalid, &new, &preference];
    let text = diff(&f, &edits, &[]).await;
    assert_eq!(text.code, Some(1), "{text:?}");
    for words in [
        "would be changed in a, b\n",
        "-  mode: first\n+  mode: second\n",
        "*** (after)",
        "+  replicas: 3\n",
        "+  replicas: 6\n",
    ] {
        assert_mentions(&text.stdout, words);
    }
    assert_no_secret(&text.stdout);
    let expected = [
        "Change ConfigMap app ab",
        "Remove ConfigMap app c",
        "Refused ConfigMap invalid b",
        "Create ConfigMap new abc",
        "Change Deployment web a",
        "Change Deployment web b",
        "Change Deployment web c",
        "Change Secret login ab",
    ];
    assert_eq!(changes(&diff(&f, &edits, &["-o", "json"]).await), expected);

    let mut relabelled = f.system_object("KubeFedCluster", "b");
    relabelled["metadata"]["labels"] = json!({"ring": "canary"});
    assert_eq!(
        changes(&diff(&f, &[&relabelled], &["-o", "json"]).await),
        ["Held ConfigMap one b", "Held ConfigMap two b"]
    );
    let mut misspelt = app.clone();
    misspelt["spec"]["placement"] = json!({"clusterSelecter": {}});
    let refused = diff(&f, &[&misspelt], &[]).await;
    assert_eq!(refused.code, Some(2));
    assert_mentions(refused.stderr, "there is no field spec.placement.clusterSelecter");
    for (path, value, words) in [
        ("/spec", json!(null), "has no spec"),
        ("/apiVersion", json!("types.kubefed.io/v1"), "is no enabled federated type"),
        ("/kind", json!("FederatedConfigMpa"), "Did you mean FederatedConfigMap of"),
        ("/kind", json!("FederatedNetworkPolicy"), "Run `federation enable NetworkPolicy` first"),
        ("/metadata/namespace", json!(format!("{namespace}x")), &*format!("Did you mean {namespace}?")),
        ("/spec/placement/clusters", json!([{"name": "bb"}]), "there is no member \"bb\". Did you mean b?"),
        ("/spec/template", json!({"dta": {}}), "does not know /dta"),
    ] {
        let mut mistaken = app.clone();
        *mistaken.pointer_mut(path).unwrap() = value;
        let told = diff(&f, &[&mistaken], &[]).await;
        assert_mentions(told.stdout + &told.stderr, words);
    }
    assert_only_dry_runs(&f);

    // An annotation that was applied goes with the next apply.
    let mut guarded = federated(&settings(namespace, "guarded"), &["a"]);
    let last_applied = json!({"metadata": {"annotations": {"kubefed.io/protect": "true"}}}).to_string();
    guarded["metadata"]["annotations"] =
        json!({"kubefed.io/protect": "true", "kubectl.kubernetes.io/last-applied-configuration": last_applied});
    deliver(&f, &guarded).await;
    let unguarded = federated(&settings(namespace, "guarded"), &[]);
    assert_eq!(changes(&diff(&f, &[&unguarded], &["-o", "json"]).await), ["Remove ConfigMap guarded a"]);

    put_in_ring(&f, "b", "canary").await;
    wait_for_reason(&f, &ringed[0], "b", "RemovalHeld").await;
    f.host.create(&preference).await;
    for (member, replicas) in [(&f.a, 3), (&f.b, 6), (&f.c, 0)] {
        member.wait_for(&web, |copy| copy["spec"]["replicas"] == replicas).await;
    }

    f.c.relay.refuse();
    let partial = diff(&f, &[&new], &[]).await;
    assert_eq!(partial.code, Some(2));
    assert_mentions(&partial.stdout, "would be created in a, b\n");
    assert_mentions(&partial.stdout, "Could not ask c about 1 of its copies");
}

#[tokio::test]
async fn without_files_diff_shows_what_a_takeover_would_change() {
    let f = two_members().without_manager().start().await;
    let namespace = f.namespace().await;
    let (home, web) = (object("v1", "Namespace", "", &namespace), workload("Deployment", &namespace, "web"));
    let config = settings(&namespace, "app");
    for target in [&home, &web, &config] {
        f.host.create(&federated(target, &["*"])).await;
        for member in [&f.a, &f.b] {
            let mut copy = target.clone();
            copy["metadata"]["labels"][MANAGED] = json!("true");
            if member.name() == "b" && *target == config {
                copy["data"]["dropped"] = json!("since");
            }
            member.as_manager("controller-manager").create(&copy).await;
        }
    }
    let mut stray = settings(&namespace, "stray");
    stray["metadata"]["labels"][MANAGED] = json!("true");
    f.a.as_manager("controller-manager").create(&stray).await;
    f.forget_requests();
    let before = on_host(&f, None, &["diff", "-o", "json"]).await;
    assert_eq!(changes(&before), ["Change ConfigMap app b", "Release ConfigMap stray a"]);
    assert_mentions(json_of(&before)["changes"][0]["diff"].as_str().unwrap(), "\n-  dropped: since\n");
    assert_only_dry_runs(&f);

    f.manager.start();
    f.b.wait_for(&config, |copy| copy["data"] == config["data"]).await;
    f.a.wait_for(&stray, |copy| copy["metadata"]["labels"][MANAGED].is_null()).await;
    assert_eq!(on_host(&f, None, &["diff"]).await.success().trim(), "Copies: 6 unchanged");

    // A Namespace waits for what stays in it.
    f.host.patch(&federated(&config, &[]), json!({"metadata": {"annotations": {"kubefed.io/paused": "true"}}})).await;
    let narrowed = diff(&f, &[&federated(&home, &["a"])], &["-o", "json"]).await;
    let of_home = format!("Blocked Namespace {namespace} b");
    assert_eq!(changes(&narrowed), ["Blocked ConfigMap app b", "Remove Deployment web b", &of_home]);

    // Without the federation's id, no removal could be told.
    let viewer = token_for(&f, "view", &namespace).await;
    assert_mentions(on_host(&f, Some(&viewer), &["diff"]).await.stderr, "you may not get the KubeFedConfig");
}

#[tokio::test]
async fn a_dry_run_does_not_show_a_secret_under_the_name_of_another_kind() {
    let f = two_members().without_manager().start().await;
    let secret = f.a.create(&login(&f.system_namespace, "hunter2")).await;
    let spec = TypeSyncSpec {
        target: Target::new("", "v1", "ConfigMap"),
        resource: Resource::new("", "v1", "secrets"),
        namespace: None,
        federation_id: "any".into(),
        policy: AdoptionPolicy { adopt: true, overwrite: false, host_namespaces: false, marked_only: false },
        collects_status: false,
        observes_only: false,
    };
    let key = Key::new(secret["metadata"]["namespace"].as_str(), "login");
    let api = Api::new(Dialer::load(&f.a.plane.access().config()).await.unwrap());
    let question = Query::DryRun { spec: spec.into(), key, desired: Desired::Disown };
    let answer = PushMember::new(&Connection::over(api)).query(question, Duration::from_secs(60)).await;
    assert_mentions(answer.err().unwrap().to_string(), "is a Secret, and no ConfigMap");
}

#[tokio::test]
async fn diff_foretells_the_hold_on_a_namespace_with_a_stray_or_a_released_copy() {
    let (f, namespace) = mixed_fleet(two_members()).await;
    let (kept, going) = (settings(&namespace, "kept"), settings(&namespace, "going"));
    let declared = place(&f, &kept, &["a", "b"]).await;
    place(&f, &going, &["*"]).await;
    f.host.patch(&declared, annotate("kubefed.io/orphan", Some("true"))).await;
    f.host.delete(&declared).await;
    f.host.wait_until_gone(&declared).await;
    // In b it becomes a stray: it has our marks, and no federated object.
    let source = f.b.get(&going).await.unwrap()["metadata"]["annotations"][SOURCE].take();
    f.b.patch(&kept, json!({"metadata": {"labels": {MANAGED: "true"}, "annotations": {SOURCE: source}}})).await;

    let nowhere = federated(&object("v1", "Namespace", "", &namespace), &[]);
    let foretold = changes(&diff(&f, &[&nowhere], &["-o", "json"]).await);
    for expected in [format!("Held Namespace {namespace} ab"), format!("Remove Namespace {namespace} c")] {
        assert!(foretold.contains(&expected), "{foretold:?}");
    }
    f.host.patch(&nowhere, json!([{"op": "replace", "path": "/spec", "value": nowhere["spec"]}])).await;
    for member in ["a", "b"] {
        assert_mentions(wait_for_reason(&f, &nowhere, member, "RemovalHeld").await, "were to stay: ConfigMap kept");
    }
}

#[tokio::test]
async fn diff_names_what_goes_nowhere_and_follows_kubectl_apply_and_the_scheduler() {
    let (f, namespace) = mixed_fleet(two_members()).await;
    let namespace = &*namespace;
    let mut lost = federated(&settings(namespace, "lost"), &[]);
    for (placement, cause) in [
        (json!({"clusterSelector": {"matchLabels": {"ring": "prdo"}}}), "ring"),
        (json!({"clusters": [{"name": "bb"}]}), "bb: no KubeFedCluster has this name"),
        (json!({}), "has no placement"),
    ] {
        lost["spec"]["placement"] = placement;
        let told = diff(&f, &[&lost], &[]).await;
        assert_eq!(told.code, Some(1), "{told:?}");
        assert_mentions(
            told.stdout.split_once("lost would be in no member\n").unwrap().1.lines().next().unwrap(),
            cause,
        );
    }

    // Each kind of apply takes away what it has set, and keeps an override that was added by hand.
    let path = f.scratch().join("applied.json");
    let overrides = json!([{"clusterName": "b", "clusterOverrides": [{"path": "/data/mode", "value": "own"}]}]);
    for (name, flag) in [("client", "--server-side=false"), ("server", "--server-side")] {
        let config = settings(namespace, name);
        let (mut first, second) = (federated(&config, &["a", "b"]), federated(&config, &["a", "b"]));
        first["spec"]["template"]["data"]["dropped"] = json!("soon");
        let apply = async |file: &Value| {
            std::fs::write(&path, file.to_string()).unwrap();
            f.kubectl(["apply", "--validate=false", flag, "-f", path.to_str().unwrap()]).await.success();
            f.host.wait_for(file, is_propagated).await;
        };
        apply(&first).await;
        edit(&f, &first, json!({"spec": {"overrides": overrides}})).await;
        let told = diff(&f, &[&second], &[]).await.stdout;
        assert!(told.contains("-  dropped: soon") && !told.contains("+  mode"), "{told}");
        assert_mentions(told, "no earlier apply has set: spec.overrides.");
        apply(&second).await;
        assert_eq!(f.b.get(&config).await.unwrap()["data"], json!({"mode": "own"}));
        assert_mentions(diff(&f, &[&second], &[]).await.success(), "Copies: 2 unchanged");
    }

    // A preference has no say over a kind that cannot scale.
    let preference = |name, kind| {
        let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, name);
        preference["spec"] = json!({"targetKind": kind, "totalReplicas": 3, "clusters": {"a": {"weight": 1}}});
        preference
    };
    let (useless, narrowed) =
        (preference("client", "FederatedConfigMap"), federated(&settings(namespace, "client"), &["a"]));
    let foretold = changes(&diff(&f, &[&useless, &narrowed], &["-o", "json"]).await);
    assert_eq!(foretold, ["Refused ReplicaSchedulingPreference client ", "Remove ConfigMap client b"]);

    // A custom kind's first split takes its CRD, and without that it is not guessed.
    let group = format!("{}.example.com", unique("tanks"));
    let mut scalable = definition(&group, "v1", "Tank");
    scalable["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    let (tanks, ()) = tokio::join!(ExtraType::enable(&f, &group, "Tank"), install(&f.a, &scalable));
    let mut tank = object(&format!("{group}/v1"), "Tank", namespace, "one");
    tank["spec"] = json!({"size": 9});
    deliver(&f, &tanks.federated(&tank, &["a"])).await;
    let split = preference("one", "FederatedTank");
    let unknown = diff(&f, &[&split], &[]).await;
    assert!(unknown.code == Some(2) && !unknown.stdout.contains("would be"), "{unknown:?}");
    install(&f.host, &scalable).await;
    assert_mentions(diff(&f, &[&split], &[]).await.stdout, "-  size: 9\n+  size: 3\n");
}

#[tokio::test]
async fn diff_of_one_namespace_counts_the_whole_batch() {
    let (f, first) = with_namespace(two_members().config(json!({"deletionGuard": {"bulkLimit": 1}}))).await;
    put_in_ring(&f, "b", "prod").await;
    for namespace in [&first, &f.federated_namespace(&["*"]).await] {
        let mut ringed = federated(&settings(namespace, "app"), &[]);
        ringed["spec"]["placement"] = json!({"clusterSelector": {"matchLabels": {"ring": "prod"}}});
        f.host.wait_for(&f.host.create(&ringed).await, |found| found["status"]["placedClusters"] == 1).await;
    }
    f.manager.stop().await;
    put_in_ring(&f, "b", "prdo").await;
    assert_eq!(changes(&f.cli(["diff", "-n", &first, "-o", "json"]).await), ["Held ConfigMap app b"]);
}
