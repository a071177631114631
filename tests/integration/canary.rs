//! Secret values to plant, and the search for them in all that a federation lets out.

use std::{io::Write, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Daemon, Federation, Output, Process, Request, object};

/// Letters only, so that it would also pass for a reason or a field's name.
pub const WORD: &str = "KestrelPlumTundraQuill";
/// For where a server quotes a value that is no text.
pub const PIN: u64 = 867_530_904_217;

pub fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// What has been let out, and what must not be in it.
pub struct Search {
    secrets: Vec<String>,
    /// Each text with what it is.
    texts: Vec<(String, String)>,
}

impl Search {
    pub fn new() -> Self {
        Self { secrets: vec![WORD.into(), PIN.to_string()], texts: Vec::new() }
    }

    pub fn forbid(&mut self, secret: &str) {
        assert!(secret.len() > 20, "{secret:?} is no token");
        self.secrets.push(secret.into());
    }

    pub fn add(&mut self, what: &str, text: impl ToString) {
        self.texts.push((what.into(), text.to_string()));
    }

    /// Runs a command that logs all it can, and so do its libraries.
    pub async fn cli(&mut self, f: &Federation, arguments: &[&str]) -> Output {
        let output = Process::spawn(f.cli_command(arguments).env("RUST_LOG", "trace")).wait().await;
        self.add(&format!("the output of {arguments:?}"), format!("{}{}", output.stdout, output.stderr));
        output
    }

    /// The pages and the log of a process that is running.
    pub async fn add_process(&mut self, name: &str, process: &Daemon, diagnostics: &[&str]) {
        let (health, metrics) = (process.port("health checks").await, process.port("metrics").await);
        let pages = ["/livez?verbose", "/readyz?verbose"].iter().chain(diagnostics).map(|path| (&health, *path));
        for (port, path) in pages.chain([(&metrics, "/metrics")]) {
            let page = port.get(path).await;
            assert_ne!(page.code, 404, "{path} of {name}");
            self.add(&format!("{path} of {name}"), page.text());
        }
        let log = process.log();
        assert!(log.contains("TRACE") && log.contains(" h2::"), "{name} does not log its libraries");
        self.add(&format!("the log of {name}"), log);
    }

    /// Every status and Event that was ever sent to the host, and the Events that are stored.
    pub async fn add_reports(&mut self, f: &Federation, namespace: &str) {
        let kinds: [fn(&Request) -> bool; 2] = [|it| it.subresource == "status", |it| it.resource == "events"];
        for is_of_kind in kinds {
            let writes = f.host.relay.requests_where(is_of_kind);
            assert!(!writes.is_empty());
            writes.iter().for_each(|write| self.add(&format!("{write:?}"), write.json()));
        }
        for site in f.sites() {
            for namespace in [namespace, &f.system_namespace] {
                let events = site.list(&object("v1", "Event", namespace, "")).await;
                events.iter().for_each(|event| self.add(&format!("an Event on {}", site.name()), event));
            }
        }
    }

    /// Each line that holds a secret. The logs have many megabytes, which `grep` searches faster than a debug build.
    pub fn findings(&self) -> Vec<String> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let lines =
            self.texts.iter().flat_map(|(what, text)| text.lines().map(move |line| format!("{what}: {line}\n")));
        file.write_all(lines.collect::<String>().as_bytes()).unwrap();
        let forms: Vec<_> = self.secrets.iter().flat_map(|secret| forms(secret)).collect();
        let found = Command::new("grep").args(["-aFe", &forms.join("\n")]).arg(file.path()).output().unwrap();
        assert!(matches!(found.status.code(), Some(0 | 1)), "{found:?}");
        String::from_utf8_lossy(&found.stdout).lines().take(20).map(|line| format!("{line:.600}")).collect()
    }
}

/// How the end of a secret reads in plain, as bytes, and in base64 wherever it begins there. Tokens begin alike.
fn forms(secret: &str) -> Vec<String> {
    let end = &secret[secret.len().saturating_sub(18)..];
    let in_base64 = (0..3).map(|skipped| encoded(&end[skipped..skipped + (end.len() - skipped) / 3 * 3]));
    let listed = end.bytes().map(|byte| byte.to_string()).collect::<Vec<_>>().join(", ");
    let hex = end.bytes().map(|byte| format!("{byte:02x}")).collect();
    in_base64.chain([end.into(), listed.replace(',', ""), listed, hex]).collect()
}

#[test]
fn the_search_finds_a_secret_in_any_form() {
    let in_base64 = ["", "a", "ab"].map(|before| encoded(&format!("{before}{WORD}, and more")));
    let hex = WORD.bytes().map(|byte| format!("{byte:02x}")).collect();
    for text in in_base64.into_iter().chain([format!("pin={PIN}"), format!("{:?}", WORD.as_bytes()), hex]) {
        let mut search = Search::new();
        search.add("harmless", "Kestrel 8675");
        search.add("leak", &text);
        assert_eq!(search.findings().len(), 1, "{text}");
    }
}
