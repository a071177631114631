//! `dashboard`.

use federation_testkit::{Process, Visitor, config_map, eventually, federated, object};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{browser::*, *};
use crate::releases::*;

const MARKUP: &str = "<img src=x onerror=document.title='taken'>";

async fn serve(f: &Federation) -> (Process, Visitor) {
    let mut process = Process::spawn(&mut f.cli_command(["dashboard", "--port=0", "-v6"]));
    let said = process.wait_for_output("Ctrl-C").await.stdout;
    (process, Visitor::of_url_in(&said))
}

async fn ask(site: &Visitor, method: &str, headers: &str) -> String {
    let (mut socket, mut answer) = (TcpStream::connect(site.address).await.unwrap(), String::new());
    socket
        .write_all(
            format!("{method} {}/api/fleet HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n", site.prefix).as_bytes(),
        )
        .await
        .unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
async fn the_dashboard_answers_only_its_own_page_follows_the_host_and_shows_no_secret() {
    let (f, namespace) = start().await;
    let (mut process, site) = serve(&f).await;
    let address = site.address;
    let (own, port) = (format!("Host: {address}"), address.port());
    assert!(address.ip().is_loopback());
    for (method, headers, expected) in [
        ("GET", own.clone(), "200"),
        ("GET", format!("Host: localhost:{port}\r\nOrigin: http://localhost:{port}"), "200"),
        ("GET", format!("Host: example.com:{port}"), "403"),
        ("GET", format!("Host: 127.0.0.1.example.com:{port}"), "403"),
        ("GET", format!("{own}\r\nOrigin: http://example.com"), "403"),
        ("GET", format!("{own}\r\nOrigin: http://127.0.0.1:1"), "403"),
        ("GET", format!("{own}\r\nOrigin: null"), "403"),
        ("GET", "Accept: */*".into(), "403"),
        ("POST", own.clone(), "405"),
    ] {
        let answer = ask(&site, method, &headers).await;
        assert_eq!(answer.split(' ').nth(1), Some(expected), "{method} {headers}");
        assert_mentions(answer, "referrer-policy: no-referrer");
    }
    let (mut other_process, other) = serve(&f).await;
    other_process.interrupt().await.success();
    for path in ["/", "/main.js", "/api/fleet"] {
        assert_eq!(site.get(path).await.code, 200, "{path}");
        for wrong in ["", "/", &other.prefix, &site.prefix[..20], &format!("{}a", site.prefix)] {
            assert_eq!(Visitor::new(address).get(&format!("{wrong}{path}")).await.code, 403, "{wrong}{path}");
        }
    }

    let secret = place(&f, &login(&namespace, "hunter2"), &["a"]).await;
    let grid = async || site.get("/api/fleet?q=LOGIN&level=Ok&member=a").await.json()["grid"].take();
    assert_eq!(eventually("it is listed", grid, |grid| grid["total"] == 1).await["columns"], json!(["a"]));
    let told = site.get(&format!("/api/explain?type=secrets&namespace={namespace}&name=login")).await.text();
    assert_mentions(&told, "password");
    assert_no_secret(&told);
    f.host.delete(&secret).await;
    eventually("it has gone", grid, |grid| grid["total"] == 0).await;

    f.host.relay.refuse();
    eventually(
        "it says that it is out of date",
        async || site.get("/api/fleet").await.json()["trouble"].take(),
        Value::is_string,
    )
    .await;
    let output = process.interrupt().await;
    assert!(!output.stderr.contains(&site.prefix[1..]), "the log has the secret");
    output.success();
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
async fn the_page_is_live_works_by_keyboard_in_both_schemes_and_keeps_cluster_text_as_text() {
    let (f, _) = mixed_fleet(two_members()).await;
    let hostile = populate(&f).await;
    let ((mut server, site), browser) = (serve(&f).await, Browser::start(&f.scratch().join("profile")).await);
    browser.call("url", json!({"url": format!("http://{}{}/", site.address, site.prefix)})).await;
    browser.wait_for_text("#member-list", "Pull").await;
    browser.wait_for_text("#rollout-list", "b: Waiting, rev 1").await;
    browser.wait_for_text("#hold-list", "federation approve ").await;
    assert_mentions(browser.wait_for_text("#grid tbody tr", "shop/prices").await, "RemovalHeld");
    for scheme in ["dark", "light"] {
        browser.set_screen(1280, 1180, scheme).await;
        browser.photograph(scheme).await;
        let contrast = browser.evaluate(LEAST_CONTRAST).await.as_f64().unwrap();
        assert!(contrast >= 4.5, "{contrast} in {scheme}");
    }

    f.host.create(&hostile).await;
    browser.wait_for_text("#grid", MARKUP).await;
    browser.press("/banner").await;
    browser.wait_for_text("#range", "of 1,").await;
    while browser.evaluate("document.activeElement.matches('#grid button, #next')").await == false {
        browser.press(TAB).await;
    }
    browser.press(ENTER).await;
    assert_mentions(browser.wait_for_text("dialog[open]", "placement.clusters names it").await, MARKUP);
    browser.evaluate("document.querySelector('dialog summary').click()").await;
    browser.wait_for_text("dialog pre", MARKUP).await;
    browser.photograph("explanation").await;
    browser.press(ESCAPE).await;
    browser.wait_for_text(":focus", "shop/banner").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, dialog img').length").await, 0);
    let outside =
        "performance.getEntriesByType('resource').filter((it) => !it.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(outside).await, 0);
    assert_eq!(browser.call("se/log", json!({"type": "browser"})).await, json!([]));

    browser.set_screen(420, 900, "light").await;
    browser.photograph("narrow").await;
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await, true);
    server.interrupt().await.success();
    browser.wait_for_text("#link", "Out of date").await;
    browser.quit().await;
}
