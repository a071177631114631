//! The dashboard's page, in Chromium.

use federation_testkit::{config_map, object};

use super::{super::browser::*, *};
use crate::tenants::token_for;

const MARKUP: &str = "<img src=x onerror=document.title='taken'>";
const GREENS: &str = "document.querySelectorAll('.Ok').length";
const ROWS: &str = "[...document.querySelectorAll('#grid .open')].map((it) => it.innerText).join()";
/// Whether the page, or the table within it, has anything that only scrolling sideways would show.
const OVERFLOWS: &str =
    "[document.documentElement, document.querySelector('#grid')].some((it) => it.scrollWidth > it.clientWidth)";

fn address(site: &Visitor) -> String {
    format!("http://{}{}/", site.address, site.prefix)
}

/// A fleet with something of everything in it. Returns the federated ConfigMap that has markup in it.
async fn populate(f: &Federation) -> Value {
    let namespace = "shop";
    for (member, ring) in [("a", "canary"), ("b", "prod"), ("c", "prod")] {
        put_in_ring(f, member, ring).await;
    }
    let home = object("v1", "Namespace", "", namespace);
    f.host.apply(&home).await;
    deliver(f, &federated(&home, &["*"])).await;
    let release = deliver(f, &in_shop(&settings(namespace, "checkout"), &["*"])).await;
    let stages = [stage("canary", json!({})), stage("prod", json!({"approval": true}))];
    let policy = f.host.create(&policy(namespace, json!({"stages": stages}))).await;
    place(f, &workload("Deployment", namespace, "web"), &["*"]).await;
    place(f, &login(namespace, "hunter2"), &["*"]).await;
    let mut protected = federated(&settings(namespace, "prices"), &["*"]);
    protected["metadata"]["annotations"] = json!({"kubefed.io/protect": "true"});
    f.host.patch(&deliver(f, &protected).await, place_on(&["a", "b"])).await;
    wait_for_phase(f, &policy, "Complete", 1).await;
    f.host.patch(&release, set_mode("second")).await;
    wait_for_phase(f, &policy, "AwaitingApproval", 2).await;
    federated(&config_map(namespace, "banner", json!({MARKUP: MARKUP})), &["b"])
}

/// The least contrast between any text and what is behind it, as WCAG defines it.
const LEAST_CONTRAST: &str = "(() => {
    const brush = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const light = (colours) => {
        for (const colour of colours) { brush.fillStyle = colour; brush.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (element) => element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
    const written = [...document.querySelectorAll('body *')].filter((it) => it.checkVisibility() && [...it.childNodes].some((node) => node.data?.trim()));
    return Math.min(...written.map((it) => { const ratio = light([getComputedStyle(it).color]) / light(behind(it)); return Math.max(ratio, 1 / ratio); }));
})()";

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_keeps_its_view_in_the_address_and_is_green_only_while_it_can_know() {
    let (f, _) = mixed_fleet(two_members()).await;
    let hostile = populate(&f).await;
    let ((mut server, site), browser) = (serve(&f, &[]).await, Browser::start(&f.scratch().join("profile")).await);
    let home = format!("http://{}/", site.address);
    browser.open(&address(&site)).await;
    browser.wait_for_text("#link", "Live").await;
    browser.wait_for_text("#member-list", "Pull").await;
    browser.wait_for_text("#rollout-list", "0 of 2 done").await;
    browser.wait_for_text("#rollout-list .command", "federation rollout promote shop -n shop").await;
    browser.wait_for_text("#grid", "waits for federation rollout promote shop -n shop").await;
    browser.wait_for_text("#hold-list .command", " --keep").await;
    assert_mentions(browser.wait_for_text("#grid tbody tr", "shop/prices").await, "RemovalHeld");
    for scheme in ["dark", "light"] {
        browser.set_screen(1280, 1250, scheme).await;
        browser.wait_for_text("#grid thead", "a\tb\tc").await;
        browser.photograph(scheme).await;
        let contrast = browser.evaluate(LEAST_CONTRAST).await.as_f64().unwrap();
        assert!(contrast >= 4.5, "{contrast} in {scheme}");
    }

    // The keyboard reaches an object, a cluster's text stays text, and each step is in the address.
    f.host.create(&hostile).await;
    browser.wait_for_text("#grid", MARKUP).await;
    browser.press("/shop banner").await;
    browser.wait_for(ROWS, json!("shop/banner")).await;
    while browser.evaluate("document.activeElement.matches('#grid a')").await == false {
        browser.press(TAB).await;
    }
    browser.press(ENTER).await;
    assert_mentions(browser.wait_for_text("dialog[open]", "placement.clusters names it").await, MARKUP);
    browser.evaluate("document.querySelector('dialog summary').click()").await;
    browser.wait_for_text("dialog pre", MARKUP).await;
    browser.photograph("explanation").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, dialog img').length").await, 0);
    let link = format!("{home}?q=shop+banner&object=configmaps/shop/banner");
    assert_eq!(browser.evaluate("location.href").await, link);
    browser.press(ESCAPE).await;
    browser.wait_for_text("#grid :focus", "shop/banner").await;
    browser.wait_for("location.search", json!("?q=shop+banner")).await;
    browser.call("back", json!({})).await;
    browser.call("refresh", json!({})).await;
    browser.wait_for_text("dialog[open]", "placement.clusters names it").await;
    browser.wait_for("document.querySelector('input').value", json!("shop banner")).await;
    for _ in 0..2 {
        browser.call("back", json!({})).await;
    }
    browser.wait_for_text("#grid", "shop/prices").await;
    assert_eq!(browser.evaluate("location.href + document.querySelector('input').value").await, home);
    assert_eq!(browser.evaluate("document.querySelector('dialog').open").await, false);
    let outside =
        "performance.getEntriesByType('resource').filter((it) => !it.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(outside).await, 0);
    assert_eq!(browser.call("se/log", json!({"type": "browser"})).await, json!([]));

    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", "shop", "absent");
    preference["spec"] = json!({"targetKind": "FederatedDeployment", "totalReplicas": 3});
    f.host.create(&preference).await;
    browser.wait_for_text("#preference-list", "ReplicaSchedulingPreference shop/absent").await;
    browser.wait_for_text("#summary", " split").await;

    // A link shows nothing to a browser that has never had the secret.
    browser.evaluate("localStorage.clear()").await;
    browser.open(&link).await;
    browser.wait_for_text("#link", "Locked").await;
    assert_eq!(browser.evaluate(ROWS).await, "");

    // A tenant is told what is hidden, and is offered no ID that `approve` could refuse.
    let (path, token) = (f.scratch().join("tenant"), token_for(&f, "view", "shop").await);
    write_kubeconfig(&path, [&Access { token, ..f.host.relay.access().clone() }]).unwrap();
    let (mut tenants_server, tenants_site) = serve(&f, &["-n", "shop", "--kubeconfig", path.to_str().unwrap()]).await;
    browser.open(&address(&tenants_site)).await;
    browser.wait_for_text("#link", "Manager unknown").await;
    browser.wait_for_text("#summary [data-key=Members]", "not visible to you").await;
    browser.wait_for_text("#summary [data-key=Objects]", "some may be hidden").await;
    assert!(!browser.wait_for_text("#hold-list", "federation holds").await.contains("federation approve"));
    assert_eq!(browser.evaluate(GREENS).await, 0);
    browser.photograph("tenant").await;
    tenants_server.interrupt().await.success();

    browser.open(&address(&site)).await;
    browser.wait_for_text("#summary .badge.Ok", "all ready").await;
    f.manager.stop().await;
    browser.wait_for_text("#link", "No manager").await;
    assert_eq!(browser.evaluate(GREENS).await, 0);
    assert!(!browser.wait_for_text("#summary", "Members").await.contains("all ready"));
    browser.photograph("no-manager").await;
    server.interrupt().await.success();
    browser.quit().await;
}

/// Writes the status that a manager would, with the message of each member that refuses the copy.
async fn report(f: &Federation, declared: &Value, members: &[String], refusals: &[(&str, &str)]) {
    let entry = |name: &String| match refusals.iter().find(|(member, _)| member == name) {
        Some((_, message)) => json!({"name": name, "status": "UpdateFailed", "message": message}),
        None => json!({"name": name}),
    };
    let ready = match refusals {
        [] => json!({"type": "Ready", "status": "True", "reason": "Propagated"}),
        [(member, message), others @ ..] => {
            let message = format!("{member} (and {} more): {message}", others.len());
            json!({"type": "Ready", "status": "False", "reason": "UpdateFailed", "message": message})
        }
    };
    let clusters: Value = members.iter().map(entry).collect();
    let status = json!({"observedGeneration": 1, "conditions": [ready], "clusters": clusters});
    f.host.patch_subresource(declared, "status", json!({"status": status})).await;
}

/// No manager runs: the test writes its Lease and its statuses.
#[tokio::test]
#[ignore = "needs Chromium"]
async fn with_thirty_members_what_is_wrong_is_in_sight_at_every_width_and_an_update_moves_nothing() {
    let f = two_members().members(&[]).without_manager().start().await;
    let (namespace, members) = (f.namespace().await, Vec::from_iter((1..=30).map(|at| format!("edge-{at:02}"))));
    let ready = |status: &str, reason: &str| {
        let condition =
            json!({"type": "Ready", "status": status, "reason": reason, "lastProbeTime": "2026-01-01T00:00:00Z"});
        json!({"status": {"observedGeneration": 1, "kubernetesVersion": "v1.34.3", "conditions": [condition]}})
    };
    for name in &members {
        let mut member = f.system_object("KubeFedCluster", name);
        member["spec"] = json!({"apiEndpoint": "https://127.0.0.1:1", "secretRef": {"name": name}});
        f.host.patch_subresource(&f.host.create(&member).await, "status", ready("True", "ClusterReady")).await;
    }
    let system = f.system_object("KubeFedCluster", "")["metadata"]["namespace"].take();
    let mut lease = object("coordination.k8s.io/v1", "Lease", system.as_str().unwrap(), "kubefed-controller-manager");
    lease["spec"] =
        json!({"holderIdentity": "test", "leaseDurationSeconds": 3600, "renewTime": "2026-01-01T00:00:00.000000Z"});
    f.host.create(&lease).await;
    let mut objects = Vec::new();
    for at in 0..52 {
        objects.push(f.host.create(&federated(&settings(&namespace, &format!("app-{at:02}")), &["*"])).await);
        report(&f, &objects[at], &members, &[]).await;
    }
    report(&f, &objects[51], &members, &[("edge-29", "exceeded quota"), ("edge-30", "denied by a webhook")]).await;
    f.host.patch(&objects[50], set_mode("second")).await;
    let unread = json!({"clusters": [{"name": "edge-01", "health": "NotJudged"}]});
    f.host.patch_subresource(&objects[0], "status", json!({"status": unread})).await;
    let [unjudged, stale, refused] = [0, 50, 51].map(|at| format!("{namespace}/app-{at:02}"));

    let ((mut server, site), browser) = (serve(&f, &[]).await, Browser::start(&f.scratch().join("profile")).await);
    let home = format!("http://{}/", site.address);
    browser.open(&address(&site)).await;
    browser.wait_for_text("#link", "Live").await;
    for (width, name) in [(390, "thirty-narrow"), (1280, "thirty")] {
        browser.set_screen(width, 900, "light").await;
        let row = browser.wait_for_text("#grid tbody tr", "edge-29: exceeded quota").await;
        assert_mentions(&row, "edge-30: denied by a webhook");
        assert!(row.contains("28 members") && !row.contains("more)"), "{row}");
        assert_eq!(browser.evaluate(OVERFLOWS).await, false, "at {width} px");
        browser.evaluate("document.querySelector('#objects').scrollIntoView()").await;
        browser.photograph(name).await;
    }
    browser.wait_for_text("#grid tbody tr:nth-child(2) .copies", "NotObserved").await;
    browser.wait_for_text("#grid tbody tr:nth-child(3) .copies", "NotJudged").await;
    browser.wait_for_text("#summary", "1 not judged").await;
    let greens = "document.querySelectorAll('#grid :is(tr:nth-child(2), tr:nth-child(3)) .Ok').length";
    assert_eq!(browser.evaluate(greens).await, 0);

    // The focused row is sorted to the top, and the section of members grows, while a row further down is being read.
    let row = |at: usize| format!("document.querySelector('#grid [data-key$=app-{at}] a')");
    browser.evaluate(&format!("[{}.focus(), {}.scrollIntoView()]", row(30), row(25))).await;
    let position = format!("{}.getBoundingClientRect().top", row(35));
    let before = browser.evaluate(&position).await.as_f64().unwrap();
    report(&f, &objects[30], &members, &[("edge-01", "too large")]).await;
    let lost = f.system_object("KubeFedCluster", "edge-28");
    f.host.patch_subresource(&lost, "status", ready("False", "ClusterNotReachable")).await;
    browser.wait_for_text("#grid tbody tr", "too large").await;
    browser.wait_for_text("#member-list article", "edge-28").await;
    let moved = browser.evaluate(&position).await.as_f64().unwrap() - before;
    assert!(moved.abs() < 3.0, "the row has moved by {moved} px");
    browser.wait_for_text("#grid :focus", "app-30").await;

    for (query, rows) in [
        ("q=Denied+by+a+webhook", refused.clone()),
        ("q=updatefailed+app-5", refused.clone()),
        ("level=Problem&member=edge-30", refused.clone()),
        ("q=quota&member=edge-30", String::new()),
        ("level=Waiting&kind=ConfigMap", stale),
        ("level=Unknown", unjudged),
        ("page=2", format!("{namespace}/app-48,{namespace}/app-49")),
    ] {
        browser.open(&format!("{home}?{query}")).await;
        browser.wait_for("!document.querySelector('#fleet').hidden", json!(true)).await;
        assert_eq!(browser.evaluate(ROWS).await, rows, "{query}");
    }
    // A search that keeps only rows from further down leaves its field where it is.
    browser.open(&format!("{home}?kind=ConfigMap")).await;
    browser.wait_for("scrollY > 0", json!(true)).await;
    let position = browser.evaluate("scrollY").await;
    browser.press("/app-0 insync").await;
    browser.wait_for_text("#range", "of 9,").await;
    assert_eq!(browser.evaluate("scrollY").await, position);

    browser.evaluate("document.querySelector('.chip[data-key=edge-30]').click()").await;
    browser
        .wait_for("location.search + document.querySelector('#member-filter').value", json!("?member=edge-30edge-30"))
        .await;
    browser.open(&format!("{home}?object=configmaps/{refused}")).await;
    browser.wait_for_text("dialog[open] article:nth-of-type(2)", "exceeded quota").await;

    browser.wait_for(&format!("{GREENS} > 0"), json!(true)).await;
    server.interrupt().await.success();
    browser.wait_for_text("#link", "Out of date").await;
    assert_eq!(browser.evaluate(GREENS).await, 0);
    browser.quit().await;
}
