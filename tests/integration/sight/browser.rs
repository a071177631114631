//! Headless Chromium, driven through WebDriver.

use std::{path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Process, Visitor, eventually};
use http::Method;
use serde_json::{Value, json};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const TAB: &str = "\u{e004}";
/// It must call nothing but loopback. Its sandbox does not start for root.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server --remote-debugging-pipe";

pub struct Browser {
    driver: Visitor,
    session: String,
    _process: Process,
}

impl Browser {
    pub async fn start(profile: &Path) -> Self {
        let mut process = Process::spawn(Command::new("chromedriver").arg("--port=0"));
        let said = process.wait_for_output("successfully on port ").await.stdout;
        let port: u16 = said.rsplit(' ').next().unwrap().trim().trim_end_matches('.').parse().unwrap();
        let own = [
            format!("--user-data-dir={}", profile.display()),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into(),
        ];
        let flags: Vec<_> = FLAGS.split_whitespace().map(String::from).chain(own).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let driver = Visitor::new(([127, 0, 0, 1], port).into());
        let opened = driver.post("/session", &json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap().json();
        let session =
            format!("/session/{}", opened["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("{opened}")));
        Self { driver, session, _process: process }
    }

    pub async fn call(&self, command: &str, body: Value) -> Value {
        let page = self.driver.post(&format!("{}/{command}", self.session), &body).await.unwrap();
        assert_eq!(page.code, 200, "{command}: {}", page.text());
        page.json()["value"].take()
    }

    async fn dev_tools(&self, command: &str, parameters: Value) -> Value {
        self.call("goog/cdp/execute", json!({"cmd": command, "params": parameters})).await
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    pub async fn open(&self, url: &str) {
        self.call("url", json!({"url": url})).await;
    }

    pub async fn wait_for(&self, expression: &str, expected: Value) {
        let value = async || self.evaluate(expression).await;
        eventually(&format!("{expression} is {expected}"), value, |value| *value == expected).await;
    }

    /// Waits until the element shows these words, and returns all that it shows.
    pub async fn wait_for_text(&self, selector: &str, words: &str) -> String {
        let script = format!("document.querySelector({selector:?})?.innerText ?? ''");
        let text = async || self.evaluate(&script).await.as_str().unwrap().to_owned();
        eventually(&format!("{selector} shows {words:?}"), text, |text| text.contains(words)).await
    }

    pub async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.call(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Value>()}]}),
        )
        .await;
    }

    /// `scheme` is `light` or `dark`.
    pub async fn set_screen(&self, width: u32, height: u32, scheme: &str) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.dev_tools("Emulation.setDeviceMetricsOverride", size).await;
        self.dev_tools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await;
    }

    /// Saves a picture, if `SCREENSHOTS` names a folder.
    pub async fn photograph(&self, name: &str) {
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            let picture = self.dev_tools("Page.captureScreenshot", json!({})).await;
            std::fs::write(
                Path::new(&folder).join(format!("{name}.png")),
                BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap(),
            )
            .unwrap();
        }
    }

    pub async fn quit(self) {
        self.driver.send(Method::DELETE, &self.session, Default::default()).await.unwrap();
    }
}
