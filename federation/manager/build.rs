//! Records the compiler and the commit for `federation version` and `/version`.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let compiler = output(&env::var("RUSTC").unwrap_or_else(|_| "rustc".into()), &["--version"]);
    println!("cargo::rustc-env=FEDERATION_COMPILER={}", compiler.unwrap_or_default());
    println!("cargo::rustc-env=FEDERATION_PLATFORM={}", env::var("TARGET").unwrap_or_default());
    if let Some(commit) = commit() {
        println!("cargo::rustc-env=FEDERATION_COMMIT={commit}");
    }
}

/// Debug builds go without, or every commit would rebuild them and their tests.
fn commit() -> Option<String> {
    if env::var("PROFILE").ok()? != "release" || !Path::new("../../.git").exists() {
        return None;
    }
    println!("cargo::rerun-if-changed={}", output("git", &["rev-parse", "--git-path", "logs/HEAD"])?);
    output("git", &["rev-parse", "--short=12", "HEAD"])
}

fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
