//! Which build this is.

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    pub version: &'static str,
    pub git_commit: &'static str,
    pub compiler: &'static str,
    pub platform: &'static str,
}

pub const BUILD: Build = Build {
    version: env!("CARGO_PKG_VERSION"),
    git_commit: match option_env!("FEDERATION_COMMIT") {
        Some(commit) => commit,
        None => "unknown",
    },
    compiler: env!("FEDERATION_COMPILER"),
    platform: env!("FEDERATION_PLATFORM"),
};
