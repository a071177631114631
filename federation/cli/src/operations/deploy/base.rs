//! Reads and completes the chart's base manifests, which are built into this program.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn read_base<T: DeserializeOwned>(yaml: &str) -> Result<T> {
    serde_saphyr::from_str(yaml).context("a manifest that is built into this program is faulty")
}

pub fn add_arguments(deployment: &mut Value, more: impl IntoIterator<Item = String>) {
    let arguments = &mut deployment["spec"]["template"]["spec"]["containers"][0]["args"];
    let first = arguments.as_array().cloned().unwrap_or_default();
    *arguments = first.into_iter().chain(more.into_iter().map(Value::from)).collect();
}
