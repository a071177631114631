//! `dashboard`: its server here, and its page in a browser in `page`.

mod page;

use federation_testkit::{Process, Visitor, eventually, federated};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;
use crate::releases::*;

async fn serve(f: &Federation, flags: &[&str]) -> (Process, Visitor) {
    let mut process = Process::spawn(&mut f.cli_command(["dashboard", "--port=0", "-v6"].iter().chain(flags)));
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
    let (mut process, site) = serve(&f, &[]).await;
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
    let (mut other_process, other) = serve(&f, &[]).await;
    other_process.interrupt().await.success();
    for path in ["/", "/main.js", "/api/fleet"] {
        assert_eq!(site.get(path).await.code, 200, "{path}");
        for wrong in ["/", &other.prefix, &site.prefix[..20], &format!("{}a", site.prefix)] {
            assert_eq!(Visitor::new(address).get(&format!("{wrong}{path}")).await.code, 403, "{wrong}{path}");
        }
    }

    for (path, code) in [("/?q=login", 200), ("/main.js", 200), ("/api/fleet", 403), ("/api/explain", 403)] {
        assert_eq!(Visitor::new(address).get(path).await.code, code, "{path} without the secret");
    }

    let secret = place(&f, &login(&namespace, "hunter2"), &["a"]).await;
    let grid = async || site.get("/api/fleet?q=secret+LOGIN+insync&level=Ok&member=a").await.json()["grid"].take();
    assert_eq!(eventually("it is listed", grid, |grid| grid["total"] == 1).await["columns"], json!(["a"]));
    let told = site.get(&format!("/api/explain?type=secrets&namespace={namespace}&name=login")).await.text();
    assert_mentions(&told, "password");
    assert_no_secret(&told);
    f.host.delete(&secret).await;
    eventually("it has gone", grid, |grid| grid["total"] == 0).await;

    f.host.relay.freeze();
    eventually(
        "it says that it is out of date",
        async || site.get("/api/fleet").await.json()["link"].take(),
        |link| link["reason"] == "Out of date",
    )
    .await;
    let output = process.interrupt().await;
    assert!(!output.stderr.contains(&site.prefix[1..]), "the log has the secret");
    output.success();
}

#[tokio::test]
async fn the_id_of_one_namespaces_part_of_a_hold_answers_that_part_alone() {
    let (f, here) = start().await;
    let elsewhere = f.federated_namespace(&["*"]).await;
    for member in ["a", "b"] {
        put_in_ring(&f, member, "prod").await;
    }
    let mut objects = Vec::new();
    for (namespace, name) in
        [&here, &elsewhere].into_iter().flat_map(|it| ["one", "two", "three"].map(|name| (it, name)))
    {
        let target = settings(namespace, name);
        let mut declared = federated(&target, &[]);
        declared["spec"]["placement"] = json!({"clusterSelector": {"matchLabels": {"ring": "prod"}}});
        f.host.create(&declared).await;
        for member in [&f.a, &f.b] {
            member.wait_for(&target, |_| true).await;
        }
        f.host.wait_for(&declared, |found| found["status"]["placedClusters"] == 2).await;
        objects.push((target, declared));
    }
    put_in_ring(&f, "a", "canary").await;
    for (_, declared) in &objects {
        wait_for_reason(&f, declared, "a", "RemovalHeld").await;
    }

    let (mut process, site) = serve(&f, &["-n", &here]).await;
    let holds = async || site.get("/api/fleet").await.json()["holds"].take();
    let shown = eventually("the part is shown", holds, |holds| holds[0]["count"] == 3).await;
    let commands = shown[0]["commands"].as_array().unwrap();
    assert_mentions(&commands[0]["command"], "--keep");
    f.cli(commands[1]["command"].as_str().unwrap().split(' ').skip(1)).await.success();
    for (target, _) in &objects[..3] {
        f.a.wait_until_gone(target).await;
    }
    for (target, declared) in &objects[3..] {
        wait_for_reason(&f, declared, "a", "RemovalHeld").await;
        assert!(f.a.get(target).await.is_some());
    }
    process.interrupt().await.success();
}
