//! Writes renewed OIDC tokens back to the kubeconfig, as kubectl does.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use kube::config::AuthProviderConfig;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::config::input;

/// The key under which an auth-provider carries its [`UserEntry`], in memory only.
const ENTRY: &str = "read-from";
const LOCK_TRIES: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// The tokens of an `oidc` auth-provider. One that is absent is empty.
#[derive(Clone, PartialEq)]
pub struct OidcTokens {
    pub id: String,
    pub refresh: String,
}

impl OidcTokens {
    pub fn of(provider: &AuthProviderConfig) -> Self {
        let [id, refresh] = ["id-token", "refresh-token"].map(|name| provider.config.get(name).cloned());
        Self { id: id.unwrap_or_default(), refresh: refresh.unwrap_or_default() }
    }
}

/// One user in one kubeconfig file.
#[derive(Clone)]
pub struct UserEntry {
    file: PathBuf,
    user: String,
}

impl UserEntry {
    /// Records where the provider was read. kube's configuration has no other place for that.
    pub(super) fn mark(provider: &mut AuthProviderConfig, file: &Path, user: &str) {
        provider.other.insert(ENTRY.into(), json!([file.to_str(), user]));
    }

    pub fn of(provider: &AuthProviderConfig) -> Option<Self> {
        let (file, user): (PathBuf, _) = serde_json::from_value(provider.other.get(ENTRY)?.clone()).ok()?;
        // A pipe cannot be read twice.
        file.is_file().then_some(Self { file, user })
    }

    /// The tokens that the file has now.
    pub fn tokens(&self) -> Option<OidcTokens> {
        let provider = self.provider_in(&mut self.documents().ok()?)?.take();
        Some(OidcTokens::of(&serde_json::from_value(provider).ok()?))
    }

    /// Replaces the file in one step. It blocks while another program holds the file's lock.
    pub fn store(&self, tokens: &OidcTokens) -> Result<()> {
        let store = || {
            let _lock = Lock::take(&self.file)?;
            let mut documents = self.documents()?;
            let settings = self.provider_in(&mut documents).and_then(|it| it.get_mut("config")?.as_object_mut());
            let settings = settings.context("it no longer has that user")?;
            settings.insert("id-token".into(), json!(tokens.id));
            settings.insert("refresh-token".into(), json!(tokens.refresh));
            replace(&self.file, &documents.iter().map(text_of).collect::<Vec<_>>().join("---\n"))
        };
        store().with_context(|| format!("cannot save the renewed OIDC tokens in {}", self.file.display()))
    }

    fn documents(&self) -> Result<Vec<Value>> {
        Ok(input::read(&self.file, "the kubeconfig")?.into_iter().map(|document| document.value).collect())
    }

    fn provider_in<'a>(&self, documents: &'a mut [Value]) -> Option<&'a mut Value> {
        let mut users = documents.iter_mut().filter_map(|it| it.get_mut("users")?.as_array_mut()).flatten();
        users.find(|user| user["name"] == *self.user)?.pointer_mut("/user/auth-provider")
    }
}

/// Returns YAML, or JSON if that YAML would not be read back as the same document.
fn text_of(document: &Value) -> String {
    let reads_back =
        |yaml: &String| input::documents(yaml, "").is_ok_and(|read| matches!(&read[..], [it] if it.value == *document));
    serde_saphyr::to_string(document).ok().filter(reads_back).unwrap_or_else(|| format!("{document:#}\n"))
}

fn replace(file: &Path, text: &str) -> Result<()> {
    // The kubeconfig may be a link, which is to stay one.
    let target = fs::canonicalize(file)?;
    // A rename would also replace a file that its owner has made read-only.
    let permissions = File::options().append(true).open(&target)?.metadata()?.permissions();
    let mut next = NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    next.write_all(text.as_bytes())?;
    next.as_file().set_permissions(permissions)?;
    next.as_file().sync_all()?;
    next.persist(&target)?;
    Ok(())
}

/// The file that kubectl creates beside a kubeconfig while it changes it.
struct Lock(PathBuf);

impl Lock {
    fn take(kubeconfig: &Path) -> Result<Self> {
        let (path, mut tries) = (kubeconfig.with_added_extension("lock"), 1);
        loop {
            match File::create_new(&path) {
                Ok(_) => return Ok(Self(path)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists && tries < LOCK_TRIES => {
                    thread::sleep(LOCK_PAUSE)
                }
                Err(error) => return Err(error).with_context(|| format!("cannot create {}", path.display())),
            }
            tries += 1;
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, the next writer reports the file.
        let _ = fs::remove_file(&self.0);
    }
}
