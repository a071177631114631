//! Keeps the manual true: its links resolve, its generated lists are current, and its tutorial works.

mod api;
#[cfg(feature = "demo")]
mod commands;
mod generated;
mod links;
#[cfg(target_os = "linux")]
mod metrics;
mod reasons;
#[cfg(feature = "demo")]
pub mod tutorial;

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Reads a text file. A relative path counts from the root of the repository.
fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    let text = fs::read_to_string(&path).unwrap_or_else(|cause| panic!("cannot read {}: {cause}", path.display()));
    text.replace("\r\n", "\n")
}

/// Every file beneath a folder, apart from those in hidden folders and in Cargo's output.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        let is_output = entry.file_name() == "target" || entry.path().join("CACHEDIR.TAG").exists();
        if !entry.file_type().unwrap().is_dir() {
            files.push(entry.path());
        } else if !is_hidden && !is_output {
            files.extend(files_in(&entry.path()));
        }
    }
    files
}
