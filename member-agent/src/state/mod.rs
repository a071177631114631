//! Stores the desired state in the member, so that an agent that starts without its host knows what to repair.

mod format;
#[cfg(test)]
mod fuzz;

use std::time::Duration;

use federation_link::{
    agent::{Client, Snapshot},
    wire::StoredType,
};
use federation_runtime::{ApiError, Backoff};
use k8s_openapi::ByteString;
use prost::Message;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use self::format::Index;
use crate::{
    health::AgentHealth,
    secrets::{RESTORE_AFTER, SecretData, Secrets, WriteError, text},
};

const INDEX_SECRET: &str = "member-agent-state";
const VERSION_KEY: &str = "version";
const INDEX_KEY: &str = "index";
const PART_KEY: &str = "orders.gz";
const PART_LABEL: &str = "orders";
/// Changes within this time share one save.
const COALESCING: Duration = Duration::from_secs(2);
/// The coalescing time for removals, which wait for the save.
const URGENT_COALESCING: Duration = Duration::from_millis(20);
/// A pause lasts so many times as long as the last save, so that saving takes little from a burst of deliveries.
const PAUSE_PER_SAVE: u32 = 9;
const RETRY: Backoff = Backoff { longest: Duration::from_secs(10), ..Backoff::DEFAULT };

pub struct StateStore<'a> {
    secrets: &'a Secrets,
    /// The index that is stored, or `None` if that is in doubt.
    index: Option<Index>,
    /// The revision of the desired state that is stored.
    revision: Option<u64>,
    copies: usize,
}

/// What a start finds in the member.
pub struct Loaded<'a> {
    pub store: StateStore<'a>,
    pub stored: Vec<StoredType>,
}

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("cannot list Secrets: {0}")]
    List(ApiError),
    #[error(transparent)]
    Compress(#[from] std::io::Error),
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl<'a> StateStore<'a> {
    /// Loads the stored state. What is missing or damaged is left out, which is safe: a copy without a desired state is
    /// left alone.
    pub async fn load(secrets: &'a Secrets) -> Result<Loaded<'a>, ApiError> {
        let mut index = secrets.read(INDEX_SECRET).await?.map_or(Some(Index::new()), |data| decode_index(&data));
        let mut types = Vec::new();
        for digests in index.clone().unwrap_or_default() {
            match read_segment(secrets, &digests).await? {
                Some(segment) => types.push(segment),
                None => index = None,
            }
        }
        if index.is_none() {
            tracing::warn!("stored desired state is damaged, or from a later release; the manager will send it again");
        }
        Ok(Loaded { store: Self { secrets, index, revision: Some(0), copies: count(&types) }, stored: types })
    }

    /// Saves after each change, and never returns. `deleted` has the names of Secrets that have gone.
    pub async fn keep(&mut self, client: &Client, mut deleted: mpsc::Receiver<String>, health: &AgentHealth) {
        let (mut unsaved, mut pause, mut failures) = (client.unsaved(), COALESCING, 0);
        loop {
            health.copies.set(self.copies as f64);
            let saved = self.revision;
            tokio::select! {
                biased;
                _ = async { unsaved.wait_for(|now| Some(now.revision) != saved).await.is_ok() } => {}
                Some(name) = deleted.recv() => {
                    if !self.uses(&name) {
                        continue;
                    }
                    tracing::warn!("storing the desired state again, because Secret {name:?} was deleted");
                    (self.index, self.revision, pause) = (None, None, RESTORE_AFTER);
                }
            }
            let _ = timeout(pause, async { unsaved.wait_for(|unsaved| unsaved.is_urgent).await.is_ok() }).await;
            sleep(URGENT_COALESCING).await;
            let began = Instant::now();
            let outcome = self.save(client).await;
            health.save_failing.set(outcome.is_err().into());
            pause = COALESCING.max(began.elapsed() * PAUSE_PER_SAVE).min(COALESCING * 15);
            failures = if outcome.is_err() { failures + 1 } else { 0 };
            if let Err(cause) = outcome {
                tracing::warn!("cannot store the desired state: {cause}");
                client.cannot_save(cause.to_string());
                sleep(RETRY.after(failures)).await;
            }
        }
    }

    fn uses(&self, secret: &str) -> bool {
        secret == INDEX_SECRET || self.index.iter().flatten().flatten().any(|digest| part_name(digest) == secret)
    }

    /// Writes the new parts, then the index, and then deletes the old parts. Wherever it stops, the stored state is
    /// whole.
    pub async fn save(&mut self, client: &Client) -> Result<(), SaveError> {
        if Some(client.unsaved().borrow().revision) == self.revision {
            return Ok(());
        }
        let Snapshot { revision, types } = client.snapshot();
        let copies = count(&types);
        let stored = self.secrets.list(PART_LABEL).await.map_err(SaveError::List)?;
        let mut index = Index::new();
        for segment in types.into_iter().flat_map(format::segments) {
            let mut digests = Vec::new();
            for part in format::parts(&segment) {
                let digest = format::digest(&self.secrets.owner_uid, part);
                if !stored.contains_key(&part_name(&digest)) || self.index.is_none() {
                    let packed = format::pack(part)?;
                    self.secrets
                        .write(&part_name(&digest), PART_LABEL, [(PART_KEY.into(), ByteString(packed))].into())
                        .await?;
                }
                digests.push(digest);
            }
            index.push(digests);
            tokio::task::yield_now().await;
        }
        index.sort_unstable();
        // A write that fails may have been stored all the same.
        if self.index.take().as_ref() != Some(&index) {
            self.secrets.write(INDEX_SECRET, "index", encode_index(&index)).await?;
        }
        let mut unused = stored;
        index.iter().flatten().for_each(|digest| drop(unused.remove(&part_name(digest))));
        (self.index, self.revision, self.copies) = (Some(index), Some(revision), copies);
        client.saved(revision);
        for (name, uid) in unused {
            // The next save tries again.
            let _ = self
                .secrets
                .delete(&name, &uid)
                .await
                .inspect_err(|error| tracing::warn!(%error, "cannot delete Secret {name:?}"));
        }
        Ok(())
    }
}

fn count(types: &[StoredType]) -> usize {
    types.iter().map(|each| each.copies.len()).sum()
}

fn part_name(digest: &str) -> String {
    format!("{INDEX_SECRET}-{digest}")
}

async fn read_segment(secrets: &Secrets, digests: &[String]) -> Result<Option<StoredType>, ApiError> {
    let mut segment = Vec::new();
    for digest in digests {
        let data = secrets.read(&part_name(digest)).await?.unwrap_or_default();
        let part = data.get(PART_KEY).and_then(|packed| format::unpack_as(digest, &secrets.owner_uid, &packed.0));
        let Some(part) = part else { return Ok(None) };
        segment.extend(part);
    }
    Ok(StoredType::decode(&segment[..]).ok())
}

fn decode_index(data: &SecretData) -> Option<Index> {
    format::read_index(text(data, INDEX_KEY)).filter(|_| text(data, VERSION_KEY) == format::VERSION)
}

fn encode_index(index: &Index) -> SecretData {
    let entries = [(VERSION_KEY, format::VERSION.into()), (INDEX_KEY, serde_json::json!(index).to_string())];
    entries.map(|(key, text)| (key.into(), ByteString(text.into()))).into()
}
