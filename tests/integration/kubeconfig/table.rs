//! Runs kubectl and our program with the same kubeconfigs.
//!
//! Both ask for something that the user may not read, so the server's refusal says as whom each has logged in.

use std::env;

use federation_testkit::{Output, Process, Proxy, kubectl_program};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use self::Outcome::*;
use super::stage::*;
use crate::BINARY;

#[derive(Clone, Copy, Debug)]
enum Outcome {
    /// Both log in as this user.
    As(&'static str),
    /// Neither logs in, and our message has these words.
    Refused(&'static str),
    /// Only kubectl logs in, and our message has these words. The manual lists each of these.
    Unsupported(&'static str),
}

const CAROL: Outcome = As("carol");

struct Row {
    /// The texts of the files in `KUBECONFIG`.
    files: Vec<String>,
    variables: Vec<(&'static str, String)>,
    outcome: Outcome,
}

fn row(cluster: &Value, user: &Value, outcome: Outcome) -> Row {
    Row { files: vec![kubeconfig(cluster, user).to_string()], variables: Vec::new(), outcome }
}

fn carol() -> Value {
    json!({"token": "of-carol"})
}

pub async fn both_programs_agree(stage: &Stage) {
    let proxies = [Proxy::http().await, Proxy::socks5().await, Proxy::http_with_password("me", "secret").await];
    let rows = [server_certificates, clusters, client_certificates, tokens, plugins, files].map(|rows| rows(stage));
    let rows: Vec<_> = rows.into_iter().flatten().chain(routes(stage, &proxies)).collect();
    let checks = stream::iter(rows.iter().enumerate()).map(|(number, row)| disagreement(stage, number, row));
    let disagreements: Vec<_> = checks.buffered(3).filter_map(async |found| found).collect().await;
    assert!(disagreements.is_empty(), "{} of {} rows:\n{}", disagreements.len(), rows.len(), disagreements.join("\n"));
    assert!(proxies.iter().all(|proxy| proxy.tunnels() >= 2), "a program has gone round a proxy");
    let count = |is_counted: fn(&Outcome) -> bool| rows.iter().filter(|row| is_counted(&row.outcome)).count();
    let (accepted, refused) = (count(|it| matches!(it, As(_))), count(|it| matches!(it, Refused(_))));
    println!("of {} kubeconfigs, both programs accept {accepted} and refuse {refused}", rows.len());
}

async fn disagreement(stage: &Stage, number: usize, row: &Row) -> Option<String> {
    // Each program has its own files, since either may write renewed tokens into them.
    let run = async |name: &str, program, arguments: &[&str]| {
        let files = row.files.iter().enumerate();
        let files = files.map(|(part, text)| stage.write(&format!("{name}-{number}-{part}.yaml"), text));
        let mut command = stage.command(program, env::join_paths(files).unwrap());
        Process::spawn(command.args(arguments).envs(row.variables.clone())).wait().await
    };
    let theirs = run("kubectl", kubectl_program(), &["get", "--raw", "/api/v1/secrets"]).await;
    let ours = run("ours", BINARY.into(), &["holds"]).await;
    let user_of = |output: &Output| Some(output.stderr.split_once("User \"")?.1.split_once('"')?.0.to_owned());
    let we_refuse = |words| ours.code == Some(1) && user_of(&ours).is_none() && ours.stderr.contains(words);
    let is_right = match row.outcome {
        As(user) => [&theirs, &ours].into_iter().all(|output| user_of(output).as_deref() == Some(user)),
        Refused(words) => theirs.code == Some(1) && user_of(&theirs).is_none() && we_refuse(words),
        Unsupported(words) => user_of(&theirs).is_some() && we_refuse(words),
    };
    let (outcome, files) = (row.outcome, row.files.join("\n"));
    (!is_right)
        .then(|| format!("expected {outcome:?} of {files:.700}\nkubectl: {}ours: {}", theirs.stderr, ours.stderr))
}

fn server_certificates(stage: &Stage) -> Vec<Row> {
    stage.write("old-and-new.crt", &(stage.read("expired-ca.crt") + &stage.read("renewed-ca.crt")));
    let broken = "-----BEGIN CERTIFICATE-----\n?\n-----END CERTIFICATE-----\n";
    let hollow = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    stage.write("untidy.crt", &format!("Our CA:\n{broken}{hollow}{}{}", stage.read("ca.key"), stage.read("ca.crt")));
    stage.write("hollow.crt", hollow);
    let (untrusted, no_authority) =
        (Refused("not signed by a trusted authority"), Refused("may not sign certificates"));
    let rows = [
        ("under-ca", "ca", CAROL),
        ("under-ca", "untidy", CAROL),
        ("under-ca", "under-ca", CAROL),
        ("self-signed", "self-signed", CAROL),
        ("marked-as-ca", "ca", CAROL),
        ("p521", "p521-ca", CAROL),
        ("under-p521-ca", "p521-ca", CAROL),
        ("p256-sha512", "ca", CAROL),
        ("p384-sha512", "p384-ca", CAROL),
        ("ed25519", "ca", CAROL),
        ("under-rsa-ca", "rsa-ca", CAROL),
        ("under-v1-ca", "v1-ca", CAROL),
        ("under-middle", "ca", CAROL),
        ("under-middle", "middle", CAROL),
        ("under-permitting-ca", "permitting-ca", CAROL),
        ("under-expired-ca", "old-and-new", CAROL),
        ("any-usage", "ca", CAROL),
        ("under-ca", "rsa-ca", untrusted),
        ("under-ca", "namesake-ca", untrusted),
        ("under-ca", "self-signed", untrusted),
        ("self-signed", "ca", untrusted),
        ("marked-as-ca", "namesake-ca", untrusted),
        ("p521", "ca", untrusted),
        ("under-ca", "hollow", Refused("holds no PEM certificate")),
        ("under-ca", "absent", Refused("cannot read its certificate-authority")),
        ("misnamed", "misnamed", Refused("not valid for name")),
        ("nameless", "ca", Refused("not valid for name")),
        ("v1", "ca", Refused("version 1")),
        ("expired", "ca", Refused("\"CN=expired\" expired on")),
        ("expired", "expired", Refused("\"CN=expired\" expired on")),
        ("expired-self-signed", "expired-self-signed", Refused("expired on")),
        ("early", "ca", Refused("is not valid before")),
        ("under-expired-ca", "expired-ca", Refused("\"CN=expired-ca\" expired on")),
        ("marked-as-ca-under-expired", "expired-ca", Refused("\"CN=expired-ca\" expired on")),
        ("under-expired-middle", "ca", Refused("an intermediate certificate has expired")),
        ("under-non-ca", "non-ca", no_authority),
        ("under-unmarked-ca", "unmarked-ca", no_authority),
        ("under-non-signing-ca", "non-signing-ca", no_authority),
        ("under-non-ca-middle", "ca", no_authority),
        ("under-non-signing-middle", "ca", no_authority),
        ("under-excess-middle", "last-ca", Refused("path length")),
        ("under-excluding-ca", "excluding-ca", Refused("name constraints")),
        ("marked-as-ca-and-excluded", "excluding-ca", Refused("name constraints")),
        ("client-usage", "ca", Refused("is not for servers")),
        ("client-usage", "client-usage", Refused("is not for servers")),
        ("under-clients-only-ca", "clients-only-ca", Refused("is not for servers")),
        ("critical", "critical", Refused("critical extension")),
        ("under-critical-ca", "critical-ca", Refused("critical extension")),
        ("sha1", "rsa-ca", Refused("SHA-1")),
        ("critical-policy", "ca", Unsupported("critical extension")),
        ("rsa1024", "ca", Unsupported("under 2048 bits")),
        ("under-rsa1024-ca", "rsa1024-ca", Unsupported("under 2048 bits")),
        ("marked-as-ca-under-middle", "ca", Unsupported("reissue it with CA:FALSE")),
    ];
    rows.map(|(name, trusted, outcome)| row(&stage.cluster(name, trusted), &carol(), outcome)).into()
}

fn clusters(stage: &Stage) -> Vec<Row> {
    let (ordinary, url) = (stage.ordinary_cluster(), &stage.plane.access().url);
    let inline = stage.base64("own-ca.crt");
    let wrapped = format!("{}\n{}\n", &inline[..64], &inline[64..]);
    let unverified = |name: &str| json!({"server": url, "tls-server-name": name, "insecure-skip-tls-verify": true});
    let rows = [
        (json!({"server": format!("{url}/"), "certificate-authority-data": wrapped}), CAROL),
        (with(&ordinary, json!({"tls-server-name": "localhost", "disable-compression": true})), CAROL),
        (with(&ordinary, json!({"certificate-authority-data": "", "proxy-url": "", "tls-server-name": null})), CAROL),
        (unverified("expired.test"), CAROL),
        (unverified("v1.test"), CAROL),
        (unverified("p521.test"), CAROL),
        (with(&ordinary, json!({"tls-server-name": "unknown.test"})), Refused("not valid for name")),
        (with(&ordinary, json!({"insecure-skip-tls-verify": true})), Refused("and insecure-skip-tls-verify")),
        (with(&ordinary, json!({"certificate-authority-data": inline})), Refused("remove one")),
        (json!({"server": url}), Refused("invalid peer certificate")),
    ];
    let mut rows: Vec<_> = rows.map(|(cluster, outcome)| row(&cluster, &carol(), outcome)).into();
    // macOS keeps what it trusts elsewhere.
    if cfg!(target_os = "linux") {
        for (name, trusted, outcome) in [
            ("under-ca", "ca", CAROL),
            ("self-signed", "self-signed", CAROL),
            ("under-expired-ca", "expired-ca", Refused("expired on")),
        ] {
            let cluster = with(&stage.cluster(name, ""), json!({"certificate-authority": null}));
            let variables = vec![("SSL_CERT_FILE", format!("{}.crt", stage.path(trusted).display()))];
            rows.push(Row { variables, ..row(&cluster, &carol(), outcome) });
        }
    }
    rows
}

fn client_certificates(stage: &Stage) -> Vec<Row> {
    stage.write("alice.mislabelled", &stage.read("alice.key").replace("PRIVATE KEY", "EC PRIVATE KEY"));
    stage.write("alice.windows", &stage.read("alice.both").replace('\n', "\r\n"));
    let inline = json!({"client-certificate-data": stage.base64("v1.crt"), "client-key-data": stage.base64("v1.key")});
    let rows = [
        (certificate_user("alice.crt", "alice.key"), As("alice")),
        (certificate_user("alice.crt", "alice.with-parameters"), As("alice")),
        (certificate_user("alice.crt", "alice.bare"), As("alice")),
        (certificate_user("alice.crt", "alice.mislabelled"), As("alice")),
        (certificate_user("alice.both", "alice.both"), As("alice")),
        (certificate_user("alice.windows", "alice.windows"), As("alice")),
        (certificate_user("bob.crt", "bob.key"), As("bob")),
        (certificate_user("v1.crt", "v1.pkcs1"), As("v1")),
        (inline.clone(), As("v1")),
        (certificate_user("p521.crt", "p521.key"), As("p521")),
        (certificate_user("p521.crt", "p521.sec1"), As("p521")),
        (certificate_user("ed25519.crt", "ed25519.key"), As("ed25519")),
        (certificate_user("under-middle.crt", "under-middle.key"), As("under-middle")),
        (with(&carol(), certificate_user("alice.crt", "alice.key")), As("alice")),
        (with(&carol(), json!({"client-key": "alice.key"})), CAROL),
        (certificate_user("alice.crt", "bob.key"), Refused("does not belong to")),
        (certificate_user("v1.crt", "p521.key"), Refused("does not belong to")),
        (certificate_user("alice.crt", "alice.encrypted"), Refused("is encrypted")),
        (certificate_user("alice.crt", "alice.crt"), Refused("holds no PEM private key")),
        (certificate_user("alice.key", "alice.key"), Refused("holds no PEM certificate")),
        (certificate_user("expired.crt", "expired.key"), Refused("Unauthorized")),
        (certificate_user("self-signed.crt", "self-signed.key"), Refused("Unauthorized")),
        (json!({"client-certificate": "alice.crt"}), Refused("add client-key")),
        (with(&inline, json!({"client-certificate": "v1.crt"})), Refused("remove one")),
        (certificate_user("rsa1024.crt", "rsa1024.key"), Unsupported("get a certificate for an RSA key of 2048")),
    ];
    rows.map(|(user, outcome)| row(&stage.ordinary_cluster(), &user, outcome)).into()
}

fn tokens(stage: &Stage) -> Vec<Row> {
    stage.write("dave.token", "of-dave\r\n");
    stage.write("empty.token", "\n");
    let admin = json!({"token": stage.plane.access().token});
    let mut unexpired = stage.oidc_user("by-header", "");
    unexpired["auth-provider"]["config"]["id-token"] = json!(valid_id_token());
    let mut mistrusted = stage.oidc_user("by-header", "first");
    mistrusted["auth-provider"]["config"]["idp-certificate-authority"] = json!(stage.path("ca.crt"));
    let rows = [
        (json!({"tokenFile": "dave.token"}), As("dave")),
        (with(&carol(), json!({"tokenFile": "dave.token"})), As("dave")),
        (with(&carol(), json!({"tokenFile": "absent.token"})), CAROL),
        (with(&carol(), json!({"as": "", "as-groups": [], "username": "", "exec": null})), CAROL),
        (with(&admin, json!({"as": "erin", "as-groups": ["a"], "as-user-extra": {"b/c": ["d"]}})), As("erin")),
        (unexpired, As("olga")),
        (stage.oidc_user("by-header", "first"), As("olga")),
        (stage.oidc_user("by-form", "first"), As("olga")),
        (json!({"token": "of-nobody"}), Refused("Unauthorized")),
        (json!({"tokenFile": "absent.token"}), Refused("cannot read the tokenFile")),
        (json!({"tokenFile": "empty.token"}), Refused("is empty")),
        (with(&carol(), json!({"username": "me", "password": "secret"})), Refused("remove one")),
        (with(&carol(), json!({"as-groups": ["a"]})), Refused("add `as`")),
        (stage.oidc_user("by-header", "spent"), Refused("(invalid_grant); log in again")),
        (stage.oidc_user("by-header", ""), Refused("no refresh-token")),
        (mistrusted, Refused("not signed by a trusted authority")),
        (json!({"auth-provider": {"name": "gcp"}}), Refused("use that provider's exec plugin")),
    ];
    rows.map(|(user, outcome)| row(&stage.ordinary_cluster(), &user, outcome)).into()
}

fn plugins(stage: &Stage) -> Vec<Row> {
    let dave = stage.plugin("dave.json", json!({"token": "of-dave"}));
    let changed = |fields: Value| json!({"exec": with(&dave["exec"], fields)});
    let script = |text: &str, fields: Value| changed(with(&json!({"command": "sh", "args": ["-c", text]}), fields));
    let beta = "client.authentication.k8s.io/v1beta1";
    let in_yaml = format!("printf 'apiVersion: {beta}\\nkind: ExecCredential\\nstatus:\\n  token: %s\\n' $TOKEN");
    let variables = json!([{"name": "TOKEN", "value": "of-dave"}, {"name": "EMPTY", "value": ""}]);
    let asks_for_cluster = format!(
        "case $KUBERNETES_EXEC_INFO in *'\"server\":\"{}\"'*) cat {};; esac",
        stage.plane.access().url,
        stage.path("dave.json").display()
    );
    let rows = [
        (dave.clone(), As("dave")),
        (
            stage.plugin("old.json", json!({"token": "of-dave", "expirationTimestamp": "2020-01-01T00:00:00Z"})),
            As("dave"),
        ),
        (stage.plugin("v1.json", stage.certificate_status("v1")), As("v1")),
        (stage.plugin("p521.json", stage.certificate_status("p521")), As("p521")),
        // The server does not accept this certificate, and so goes by the token beside it.
        (stage.plugin("both.json", with(&stage.certificate_status("self-signed"), carol())), CAROL),
        (script(&in_yaml, json!({"apiVersion": beta, "interactiveMode": null, "env": variables})), As("dave")),
        (script(&asks_for_cluster, json!({"provideClusterInfo": true})), As("dave")),
        (changed(json!({"interactiveMode": "IfAvailable", "env": null, "provideClusterInfo": null})), As("dave")),
        (with(&script("exit 1", json!({})), carol()), CAROL),
        (with(&script("exit 1", json!({})), certificate_user("alice.crt", "alice.key")), As("alice")),
        (script(&asks_for_cluster, json!({})), Refused("something other than an ExecCredential")),
        (script("echo 'log in first' >&2; exit 3", json!({})), Refused("log in first")),
        (changed(json!({"command": "./absent", "installHint": "ask your admin"})), Refused("ask your admin")),
        (changed(json!({"apiVersion": beta})), Refused("answered in another apiVersion")),
        (changed(json!({"apiVersion": "client.authentication.k8s.io/v1alpha1"})), Refused("unsupported apiVersion")),
        (changed(json!({"interactiveMode": "Always"})), Refused("not a terminal")),
        (stage.plugin("none.json", json!({})), Refused("neither a token nor a certificate")),
        (with(&dave, stage.oidc_user("by-header", "first")), Refused("remove one")),
    ];
    let variables = vec![("PATH", env::var("PATH").unwrap())];
    let with_path =
        |(user, outcome)| Row { variables: variables.clone(), ..row(&stage.ordinary_cluster(), &user, outcome) };
    rows.map(with_path).into()
}

fn routes(stage: &Stage, [http, socks5, with_login]: &[Proxy; 3]) -> Vec<Row> {
    let (ordinary, stand_ins) = (stage.ordinary_cluster(), &stage.stand_ins);
    stage.write("with-proxy.crt", &(stage.read("own-ca.crt") + &stand_ins.ca_pem));
    let through = |proxy: &str| with(&ordinary, json!({"proxy-url": proxy}));
    let gateway = |server: &str| json!({"server": server, "certificate-authority": "stand-in-ca.crt"});
    let trusting_proxy = with(&through(&stand_ins.secure_proxy), json!({"certificate-authority": "with-proxy.crt"}));
    let rows = [
        (through(http.url()), CAROL),
        (through(socks5.url()), CAROL),
        (through(with_login.url()), CAROL),
        (trusting_proxy, CAROL),
        (gateway(&format!("{}/clusters/me@oslo", stand_ins.secure)), As("of-carol")),
        (gateway(&stand_ins.secure.replace("://", "://me:p%40ss@")), As("me:p@ss")),
        (json!({"server": stand_ins.plain}), As("nobody")),
        (json!({"server": stand_ins.plain.trim_start_matches("http://")}), As("nobody")),
        (through(&with_login.url().replace("secret", "wrong")), Refused("proxy authorization required")),
        (through(&stand_ins.secure_proxy), Refused("invalid peer certificate")),
        (through(&http.url().replace("http", "ftp")), Refused("its scheme must be")),
    ];
    let mut rows: Vec<_> = rows.map(|(cluster, outcome)| row(&cluster, &carol(), outcome)).into();
    rows.push(row(&gateway(&stand_ins.secure), &json!({"username": "me", "password": "secret"}), As("me:secret")));
    let variables =
        vec![("HTTPS_PROXY", http.url().trim_start_matches("http://").into()), ("NO_PROXY", ",a/b,".into())];
    rows.push(Row { variables, ..row(&ordinary, &carol(), CAROL) });
    rows
}

fn files(stage: &Stage) -> Vec<Row> {
    let whole = kubeconfig(&stage.ordinary_cluster(), &carol());
    let dave = json!({"users": [{"name": "it", "user": {"token": "of-dave"}}]});
    let only = |field: &str| json!({field: whole[field]});
    let unfinished = json!({
        "contexts": [{"name": "bare"}, {"name": "half", "context": {"user": "it"}}, {"context": {}}],
        "clusters": [{"name": "null", "cluster": null}, {"name": "odd", "cluster": {"extensions": [{"name": "a"}]}}],
        "users": [{"name": "old", "user": {"auth-provider": {"name": "gcp", "config": null}}}],
        "preferences": null, "unknown": 1, "apiVersion": "", "current-context": "",
    });
    let elsewhere = json!({"current-context": "absent"});
    let rows = [
        (["users", "clusters", "contexts", "current-context"].map(only).into(), CAROL),
        (vec![dave.clone(), whole.clone()], As("dave")),
        (vec![whole.clone(), dave, elsewhere.clone()], CAROL),
        (vec![unfinished, whole.clone()], CAROL),
        (vec![elsewhere, whole.clone()], Refused("has no context \"absent\"")),
        (vec![whole.clone(), json!({"users": "none"})], Refused("has the wrong type")),
    ];
    let texts = |files: Vec<Value>| files.iter().map(Value::to_string).collect();
    let mut rows: Vec<_> = rows.map(|(files, outcome)| Row { files: texts(files), variables: vec![], outcome }).into();
    let from_windows = format!("\u{feff}# Ours\n{}", serde_saphyr::to_string(&whole).unwrap()).replace('\n', "\r\n");
    rows.push(Row { files: vec![String::new(), from_windows], variables: Vec::new(), outcome: CAROL });
    rows
}
