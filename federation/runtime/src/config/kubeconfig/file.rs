//! Reads one kubeconfig file.

use std::path::{self, Path};

use anyhow::{Context, Result, anyhow};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use super::tokens::UserEntry;
use crate::config::input;

pub(super) fn read(file: &Path) -> Result<Kubeconfig> {
    // Beside a bare file name, a plugin called `./login` would be looked for on PATH.
    let absolute = path::absolute(file).with_context(|| format!("cannot read the kubeconfig {file:?}"))?;
    let mut config = Kubeconfig::default();
    for mut document in input::read(file, "the kubeconfig")? {
        drop_empty_fields(&mut document.value);
        add_required_fields(&mut document.value);
        config = config.merge(document.decode()?).map_err(|error| anyhow!("{}: {error}", document.origin))?;
    }
    resolve_paths(&mut config, absolute.parent().unwrap_or(&absolute));
    for user in &mut config.auth_infos {
        if let Some(provider) = user.auth_info.as_mut().and_then(|user| user.auth_provider.as_mut()) {
            UserEntry::mark(provider, &absolute, &user.name);
        }
    }
    Ok(config)
}

/// To Go, a field that is null or an empty string is the same as none.
fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && *field != "");
            // An extension's content is another program's.
            fields.iter_mut().filter(|(name, _)| *name != "extension").for_each(|(_, field)| drop_empty_fields(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        _ => {}
    }
}

/// Adds the fields that kube cannot do without. Otherwise one unfinished entry would make the whole file unusable.
fn add_required_fields(value: &mut Value) {
    let Value::Object(fields) = value else { return };
    for (name, field) in fields {
        let required: &[&str] = match name.as_str() {
            "clusters" | "users" | "contexts" | "auth-provider" => &["name"],
            "extensions" => &["name", "extension"],
            "context" => &["cluster"],
            "cluster" | "user" | "preferences" => &[],
            _ => continue,
        };
        let entries = match field {
            Value::Array(entries) => entries.as_mut_slice(),
            entry => std::slice::from_mut(entry),
        };
        for entry in entries {
            if let Value::Object(entry) = entry {
                required.iter().for_each(|name| _ = entry.entry(*name).or_insert(json!("")));
            }
            add_required_fields(entry);
        }
    }
}

fn resolve_paths(config: &mut Kubeconfig, folder: &Path) {
    let resolve =
        |file: &mut Option<String>| *file = file.take().map(|file| folder.join(file).to_string_lossy().into());
    for cluster in config.clusters.iter_mut().filter_map(|entry| entry.cluster.as_mut()) {
        resolve(&mut cluster.certificate_authority);
    }
    for user in config.auth_infos.iter_mut().filter_map(|entry| entry.auth_info.as_mut()) {
        [&mut user.client_certificate, &mut user.client_key, &mut user.token_file].into_iter().for_each(resolve);
        let plugin = user.exec.iter_mut().map(|exec| &mut exec.command);
        plugin.filter(|name| name.as_ref().is_some_and(|name| name.contains(path::MAIN_SEPARATOR))).for_each(resolve);
    }
}
