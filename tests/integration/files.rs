//! Files as people write them, through `federate -f`. No cluster is involved.

use std::{fs, path::Path, process::Command};

use federation_testkit::{Output, Process, kubectl_program, object};
use serde_json::{Value, json};

use crate::{BINARY, fixtures::assert_mentions};

const HABITS: &str = include_str!("samples/habits.yaml");
const STREAM: &str = include_str!("samples/stream.json");
const CHART: &str = include_str!("samples/chart.yaml");
const GOOD: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: good\n";

/// Runs a program with no kubeconfig in reach, and with `content` both in the file `input` and on standard input.
async fn run(program: impl AsRef<Path>, arguments: &[&str], content: impl AsRef<[u8]>) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), content).unwrap();
    // Through a shell, because a `Process` has its own use for standard input.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#""$0" "$@" <input"#]).arg(program.as_ref()).args(arguments);
    Process::spawn(command.current_dir(&folder).env_clear().env("HOME", folder.path())).wait().await
}

async fn read_by_kubectl(content: impl AsRef<[u8]>) -> Vec<Value> {
    let arguments = ["label", "--local", "-f", "input", "absent-", "-o", "json"];
    let printed = run(kubectl_program(), &arguments, content).await.success();
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}

fn items(list: &str) -> Vec<Value> {
    serde_json::from_value(serde_json::from_str::<Value>(list).unwrap()["items"].take()).unwrap()
}

fn specs(objects: &[Value], path: &str) -> Vec<Value> {
    objects.iter().map(|object| json!([object["metadata"]["name"], object.pointer(path).unwrap()])).collect()
}

#[tokio::test]
async fn files_mean_what_they_mean_to_kubectl_and_so_does_our_output() {
    for sample in [HABITS, STREAM] {
        let windows = format!("\u{feff}{}", sample.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [sample.as_bytes(), windows.as_bytes(), &utf16] {
            let expected = specs(&read_by_kubectl(content).await, "/spec");
            assert!(expected.len() >= 2);
            let read = run(BINARY, &["federate", "-f", "input", "-o", "json"], content).await.success();
            assert_eq!(specs(&items(&read), "/spec/template/spec"), expected);

            let written = run(BINARY, &["federate", "-f", "-"], content).await.success();
            assert!(!written.contains(['\u{1b}', '\u{202e}', '\r']), "{written:?}");
            assert_eq!(specs(&read_by_kubectl(written).await, "/spec/template/spec"), expected);
        }
    }
}

#[tokio::test]
async fn a_folder_stands_for_the_manifests_that_kubectl_finds_in_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("below.yaml")).unwrap();
    for (index, file) in ["b.yml", "a.yaml", "c.json", "notes.txt", "below.yaml/d.yaml"].into_iter().enumerate() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{index}")}});
        fs::write(folder.path().join(file), secret.to_string()).unwrap();
    }
    let path = folder.path().to_str().unwrap();
    let expected = run(kubectl_program(), &["label", "--local", "-f", path, "absent-", "-o", "name"], "").await;
    assert_eq!(expected.success(), "secret/s1\nsecret/s0\nsecret/s2\n");
    let found = items(&run(BINARY, &["federate", "-f", path, "-ojson"], "").await.success());
    assert_eq!(found.iter().map(|object| &object["metadata"]["name"]).collect::<Vec<_>>(), ["s1", "s0", "s2"]);
}

#[tokio::test]
async fn a_fault_is_placed_without_quoting_the_file_and_nothing_is_printed() {
    let deep = format!("a: {}{}", "[".repeat(100), "]".repeat(100));
    let deep_json = format!("{}1{}", r#"{"a":"#.repeat(100), "}".repeat(100));
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (second, expected) in [
        ("kind: Secret\ndata:\n  a: hunter2: x\n", "line 8: this is not valid YAML"),
        ("kind: Secret\ndata:\n  a: *hunter2\n", "line 8: an alias has no anchor"),
        ("kind: Secret\ndata: {{ hunter2 }}\n", "line 7: this YAML has no form in JSON"),
        ("# note\nhunter2\n", "line 7: this is not an object"),
        ("kind: Secret\napiVersion: v1\n", "line 6: metadata.name is missing"),
        (&format!("{GOOD}  labels:\n    a: b\n    live: yes\n"), "line 12: metadata.labels.live must be text"),
        ("kind: Kustomization\napiVersion: kustomize.config.k8s.io/v1beta1\n", "line 6: this is a kustomization"),
        (&format!("{GOOD}  namspace: shop\n"), "line 10: metadata.namspace is no field"),
        ("kind: List\nitems:\n\n- {kind: Secret}\n", "line 9: apiVersion is missing"),
        (&GOOD.replace("good", "system:good"), "line 6: the name of Secret"),
        (
            &format!("{GOOD}data: {{a: hunter2}}"),
            "line 6: Secret good is also declared, with other content, in the file input, document 1, line 1",
        ),
        (&GOOD.replace("Secret", "SECRET"), "line 7: Kubernetes has no kind SECRET: write Secret"),
        (&GOOD.replace("Secret", "Secert"), "write Secret"),
        (&GOOD.replace("Secret", "Secret."), "is no kind"),
        (&GOOD.replace("Secret", "Deployment"), "Deployment is in the API group \"apps\""),
        (&GOOD.replace("Secret", "Deployment").replace("v1", "app/v1"), "not in \"app\""),
        (&GOOD.replace("Secret", "Ingress").replace("v1", "networking.k8.io/v1"), "correct apiVersion"),
        (&GOOD.replace("Secret", "Deplyomnet").replace("v1", "apps/v1"), "write Deployment"),
        (&GOOD.replace("Secret", "Password"), "has no kind Password in the API group"),
        (&deep, "past the limits"),
        (&deep_json, "past the limits"),
        (&format!("a0: &a0 x\n{doubling}"), "past the limits"),
    ] {
        let output = run(BINARY, &["federate", "-f", "input"], format!("{GOOD}---\n{second}")).await;
        assert!(output.stdout.is_empty() && !output.stderr.contains("hunter2"), "{output:?}");
        assert_mentions(&output.stderr, "the file input, document 2, line ");
        output.failure(expected);
    }
    let federate = async |content: Vec<u8>| run(BINARY, &["federate", "-f", "-"], content).await;
    federate(format!("{STREAM}{{\n\"a\" 1}}").into()).await.failure("standard input, document 3, line 8");
    federate(b"# nothing\n".into()).await.failure("holds no objects");
    federate(b"a: \xe5".into()).await.failure("save it as UTF-8");
    federate(vec![b' '; (32 << 20) + 1]).await.failure("larger than 32 MiB");

    let directive =
        "apiVersion: core.kubefed.io/v1beta1\nkind: EnableTypeDirective\nmetadata: {name: a}\nspec:\n  group: b";
    run(BINARY, &["enable", "-f", "input"], directive).await.failure("line 5: at spec.group, unknown field");
}

#[tokio::test]
async fn a_charts_output_is_federated_with_a_namespace_and_a_placement() {
    let output = run(BINARY, &["federate", "-f-", "-n", "shop", "--clusters", "a,b", "-ojson"], CHART).await;
    for words in [
        "Skipped Pod probe",
        "Skipped Job alert-, which is an Argo CD hook (SyncFail)",
        "Skipped Job drop-tables, which is a Helm hook (pre-delete)",
        "Skipped Job migrate, which is an Argo CD hook (PostDelete)",
        "Job migrate is a Helm hook (pre-install,pre-upgrade)",
        "some of the input stays in other\n",
        "Service web loses its clusterIP and nodePorts",
        "federation enable ingressclass.networking.k8s.io\n",
    ] {
        assert_mentions(&output.stderr, words);
    }
    assert!(!format!("{output:?}").contains("hunter2"));
    let federated = items(&output.success());
    let summary = |it: &Value| json!([it["kind"], it["metadata"]["namespace"], it["spec"]["template"]]);
    assert_eq!(
        federated.iter().map(summary).collect::<Value>(),
        json!([
            ["Namespace", null, null],
            ["FederatedSecret", "shop", {"apiVersion": "v1", "metadata": {"annotations": {"team": "shop"}}}],
            ["FederatedService", "other", {"apiVersion": "v1", "spec": {"clusterIP": "None"}}],
            ["FederatedService", "shop", {"apiVersion": "v1", "spec": {"type": "NodePort", "ports": [{"port": 80}]}}],
            ["FederatedIngressClass", null, {"apiVersion": "networking.k8s.io/v1"}],
            ["FederatedNamespace", "other", {"apiVersion": "v1"}],
            ["FederatedJob", "shop", {"apiVersion": "batch/v1"}],
        ])
    );
    assert_eq!(federated[1]["spec"]["placement"], json!({"clusters": [{"name": "a"}, {"name": "b"}]}));

    let old_mac = run(BINARY, &["federate", "-f-", "-ojson"], CHART.replace('\n', "\r")).await;
    assert_eq!(items(&old_mac.success()).len(), federated.len());

    let again = json!({"apiVersion": "v1", "kind": "List", "items": federated}).to_string();
    assert_eq!(items(&run(BINARY, &["federate", "-f-", "-ojson"], again).await.success()), federated);
}

#[tokio::test]
async fn a_kind_is_told_by_its_group() {
    let input = [
        "networking.k8s.io/v1 NetworkPolicy",
        "projectcalico.org/v3 NetworkPolicy",
        "one.example.com/v1 Widget",
        "other.example.com/v1 Widget",
        "identity.example.com/v1 FederatedCredential",
    ];
    let input = input.map(|line| line.split_once(' ').unwrap());
    let input = input.map(|(api_version, kind)| object(api_version, kind, "shop", "same").to_string()).concat();
    let federate = async |flags: &[&str]| run(BINARY, &[&["federate", "-f-", "-ojson"], flags].concat(), &input).await;
    let groups = |output: Output| {
        let group = |it: &Value| it["apiVersion"].as_str().unwrap().trim_end_matches("/v1beta1").to_owned();
        items(&output.success()).iter().map(group).collect::<Vec<_>>()
    };
    let mut expected = [
        "types.kubefed.io",
        "x.projectcalico.org.kubefed.io",
        "x.one.example.com.kubefed.io",
        "x.other.example.com.kubefed.io",
        "types.kubefed.io",
    ];
    assert_eq!(groups(federate(&[]).await), expected);

    let chosen = federate(&["--federated-group=one.example.com=types.example.com"]).await;
    assert_mentions(&chosen.stderr, "enable widget.one.example.com --federated-group types.example.com\n");
    expected[2] = "types.example.com";
    assert_eq!(groups(chosen), expected);
    federate(&["--federated-group=types.example.com"]).await.failure("both Widget.one.example.com and Widget.other");
}

#[tokio::test]
async fn a_namespace_beside_its_federated_namespace_stays_the_hosts() {
    let example = include_str!("../../config/examples/hello.yaml");
    let printed = items(&run(BINARY, &["federate", "-f-", "-ojson"], example).await.success());
    assert_eq!(specs(&printed, "/kind"), specs(&read_by_kubectl(example).await, "/kind"));
}
