//! The support archive. It takes only fields that are listed here, so that nothing new gets in unseen.

use std::{io::Write, path::Path};

use anyhow::{Context, Result};
use federation_crds::{
    core::{FederatedTypeConfig, KubeFedCluster, KubeFedConfig},
    marks::{ORPHAN_ANNOTATION, PAUSED_ANNOTATION, PROTECT_ANNOTATION},
};
use federation_manager::{
    BUILD,
    reading::{Policy, Preference},
};
use federation_runtime::{Resource, client::without_tokens, pki::now};
use flate2::{Compression, write::GzEncoder};
use k8s_openapi::api::core::v1::{Event, Pod};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{finding::Finding, input::CheckInput};
use crate::{
    client::{ListFilter, PartialObject},
    fleet::overview::Overview,
};

const METADATA: [&str; 8] =
    ["name", "namespace", "uid", "generation", "creationTimestamp", "deletionTimestamp", "finalizers", "labels"];
const ANNOTATIONS: [&str; 3] = [ORPHAN_ANNOTATION, PAUSED_ANNOTATION, PROTECT_ANNOTATION];
const WHOLE: [&str; 2] = ["spec", "status"];
const OF_EVENTS: [&str; 6] = ["involvedObject", "reason", "message", "count", "firstTimestamp", "lastTimestamp"];
const MANAGER_PODS: &str = "kubefed-control-plane=controller-manager";
const LOG_LINES: u32 = 5000;

/// One file of the archive.
struct File {
    name: String,
    text: String,
}

pub(super) async fn write(
    path: &Path,
    input: &CheckInput<'_>,
    findings: &[Finding],
    overview: Option<&Overview>,
) -> Result<()> {
    let (host, installation) = (input.host, input.installation);
    let (system, scope) = (Some(&*installation.namespace), installation.confined_to());
    let mut lists = vec![
        (Resource::of::<KubeFedConfig>(), system, &WHOLE[..]),
        (Resource::of::<KubeFedCluster>(), system, &WHOLE),
        (Resource::of::<FederatedTypeConfig>(), system, &WHOLE),
        (Resource::of::<Event>(), system, &OF_EVENTS),
        (Preference::resource(), scope, &WHOLE),
        (Policy::resource(), scope, &WHOLE),
    ];
    lists.extend(installation.types.iter().map(|each| (each.resource(), scope, &["spec/placement", "status"][..])));
    let (mut files, mut omitted) = (Vec::new(), overview.map(|it| it.notes.clone()).unwrap_or_default());
    for (resource, namespace, parts) in lists {
        let mut kept = Vec::new();
        let keep = |json: &[u8]| kept.extend(serde_json::from_slice(json).map(|object| redacted(&object, parts)));
        match installation.host.for_each_raw(&resource, namespace, keep).await {
            Ok(()) => files.push(File {
                name: format!("{}.json", resource.qualified_name()),
                text: serde_json::to_string_pretty(&kept)?,
            }),
            Err(error) => omitted.push(error.to_string()),
        }
    }

    match host
        .select::<PartialObject>(&Resource::of::<Pod>(), &installation.namespace, ListFilter::Labels(MANAGER_PODS))
        .await
    {
        Ok(pods) => {
            for pod in pods {
                match host.pod_log(&installation.namespace, pod.name(), LOG_LINES).await {
                    Some(text) => files.push(File { name: format!("{}.log", pod.name()), text }),
                    None => omitted.push(format!("cannot read the log of {}", pod.name())),
                }
            }
        }
        Err(error) => omitted.push(error.to_string()),
    }
    let summary = json!({"command": BUILD, "findings": findings, "omitted": omitted});
    files.push(File { name: "doctor.json".into(), text: serde_json::to_string_pretty(&summary)? });
    pack(path, &files)
        .with_context(|| format!("cannot write {}; name a file in a folder that you may write to", path.display()))
}

fn redacted(object: &Value, parts: &[&str]) -> Value {
    let metadata = METADATA.iter().map(|field| vec!["metadata", field]);
    let annotations = ANNOTATIONS.iter().map(|name| vec!["metadata", "annotations", name]);
    let mut kept = json!({});
    for path in metadata.chain(annotations).chain(parts.iter().map(|part| part.split('/').collect())) {
        if let Some(value) = path.iter().try_fold(object, |value, step| value.get(step)) {
            *path.iter().fold(&mut kept, |place, step| &mut place[step]) = value.clone();
        }
    }
    // A proxy's URL may contain a password, and a copy's own status may contain anything.
    if let Some(url) = kept.pointer_mut("/spec/proxyURL") {
        *url = "[redacted]".into();
    }
    let entries = kept.pointer_mut("/status/clusters").and_then(Value::as_array_mut).into_iter().flatten();
    entries.filter_map(Value::as_object_mut).for_each(|entry| drop(entry.remove("remoteStatus")));
    kept
}

/// Writes the archive. The file appears whole or not at all, and only its owner can read it.
fn pack(path: &Path, files: &[File]) -> Result<()> {
    let mut file =
        NamedTempFile::new_in(path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")))?;
    let mut archive = tar::Builder::new(GzEncoder::new(&mut file, Compression::default()));
    for File { name, text } in files {
        let (text, mut header) = (without_tokens(text), tar::Header::new_gnu());
        header.set_size(text.len().try_into()?);
        header.set_mode(0o600);
        header.set_mtime(now().try_into()?);
        archive.append_data(&mut header, format!("federation-support/{name}"), text.as_bytes())?;
    }
    archive.into_inner()?.finish()?.flush()?;
    file.persist(path)?;
    Ok(())
}
