//! The Kubernetes objects in files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{budget::Budget, document::Document, file::read_within, origin::Origin};
use crate::terminal::inert;

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
/// The fields of `metadata`. They are checked here because most are left out of a template, so no server would see a
/// misspelt one.
const METADATA: &str = "annotations clusterName creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers \
    generateName generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid";

/// Reads the objects in files and folders, with `List`s unwrapped. Each has a kind, a version and a name.
pub fn read_objects(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let objects = read_manifests(paths)?;
    objects.iter().try_for_each(|document| require_name(&document.value, &document.origin))?;
    Ok(objects)
}

pub fn require_name(object: &Value, origin: &Origin) -> Result<()> {
    if object["metadata"]["name"].as_str().is_none_or(str::is_empty) {
        bail!("{}: metadata.name is missing: add it", origin.at(["metadata", "name"]));
    }
    Ok(())
}

/// As [`read_objects`], but an object may lack a name, as a hook with `generateName` does.
pub fn read_manifests(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let (mut objects, mut budget) = (Vec::new(), Budget::default());
    for path in paths {
        for file in files_at(path).with_context(|| format!("cannot read the folder {}", path.display()))? {
            for document in read_within(&file, "the file", &mut budget)? {
                collect(document, &mut objects)?;
            }
        }
    }
    if objects.is_empty() {
        bail!("the input holds no objects: check the file, or the command that feeds it");
    }
    Ok(objects)
}

/// As for kubectl, a folder stands for the manifests directly in it.
fn files_at(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| !file.is_dir() && EXTENSIONS.iter().any(|known| file.extension() == Some(known.as_ref())));
    files.sort();
    Ok(files)
}

fn collect(Document { mut value, origin }: Document, objects: &mut Vec<Document>) -> Result<()> {
    let item_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let items = value.get_mut("items").filter(|items| items.is_array() || items.is_null());
    let (Some(item_kind), Some(items)) = (item_kind, items) else {
        check(&value, &origin)?;
        objects.push(Document { value, origin });
        return Ok(());
    };
    let Value::Array(items) = items.take() else { return Ok(()) };
    for (index, mut item) in items.into_iter().enumerate() {
        // A server's own lists, such as a PodList, state the type only once.
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = item_kind.as_str().into();
            item["apiVersion"] = value["apiVersion"].clone();
        }
        collect(Document { value: item, origin: origin.at(["items".to_owned(), index.to_string()]) }, objects)?;
    }
    Ok(())
}

fn check(object: &Value, origin: &Origin) -> Result<()> {
    if !object.is_object() {
        bail!("{origin}: this is not an object: give a mapping with apiVersion, kind and metadata");
    }
    if object["apiVersion"].as_str().is_some_and(|version| version.starts_with("kustomize.config.k8s.io/")) {
        bail!("{origin}: this is a kustomization: pipe the output of `kubectl kustomize FOLDER` into `-f -`");
    }
    let field = |path: &[&str]| path.iter().fold(object, |value, key| &value[key]);
    let fail = |path: &[&str], fault| bail!("{}: {} {fault}", origin.at(path), inert(&path.join(".")));
    let check_text = |path: &[&str]| match field(path) {
        Value::String(_) | Value::Null => Ok(()),
        _ => fail(path, "must be text: put it in quotes"),
    };
    for path in [&["apiVersion"], &["kind"]] {
        check_text(path)?;
        if field(path).as_str().is_none_or(str::is_empty) {
            return fail(path, "is missing: add it");
        }
    }
    let mut keys = object["metadata"].as_object().into_iter().flat_map(|metadata| metadata.keys());
    if let Some(unknown) = keys.find(|key| !METADATA.split(' ').any(|known| known == *key)) {
        return fail(&["metadata", unknown], "is no field of metadata: check its spelling and indentation");
    }
    check_text(&["metadata", "name"])?;
    check_text(&["metadata", "namespace"])?;
    for marks in ["labels", "annotations"] {
        match field(&["metadata", marks]) {
            Value::Null => {}
            Value::Object(found) => found.keys().try_for_each(|key| check_text(&["metadata", marks, key]))?,
            _ => return fail(&["metadata", marks], "must be a mapping: write `key: value` lines"),
        }
    }
    Ok(())
}
