//! Delivers a field that was ignored under `kubefed.io/unknown-fields` once the member knows it.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use federation_plan::{
    copy::{CopyRecord, Desired},
    render::Preconditions,
};
use federation_runtime::Key;

use super::write::Write;
use crate::{
    quirks::is_invalid,
    syncer::{Failure, Syncer},
};

/// The pause between the opening of a watch and the check. Desired states arrive in that time after a start, and a watch
/// that keeps failing causes few checks.
const SETTLING: Duration = Duration::from_secs(2);

impl Syncer {
    /// Looks for such fields each time that the watch is opened, for ever. An upgrade of the API server or of the type's
    /// CRD ends the watch, and so does the server every few minutes.
    pub(crate) async fn deliver_newly_known_fields(&self) {
        // The states of copies that the member has refused to give a field, as when the field is immutable.
        let mut refused = Vec::new();
        loop {
            self.watch_opened.notified().await;
            tokio::time::sleep(SETTLING).await;
            let lacking = self.cache.lock().copies_that_lack_fields();
            // The answer depends on the schema alone, so copies that lack the same fields share one check.
            let mut still_unknown = BTreeSet::new();
            let refused_before: HashSet<_> = refused.drain(..).collect();
            for (key, desired, copy) in lacking {
                let (Some(manifest), Some(record)) = (desired.manifest(), &copy.flaws) else { continue };
                let state = (copy.uid.to_string(), manifest.digest());
                if refused_before.contains(&state) {
                    refused.push(state);
                    continue;
                }
                let question = (manifest.version().to_owned(), record.unknown().clone());
                if still_unknown.contains(&question) {
                    continue;
                }
                match Box::pin(self.unknown_fields_now(&key, &desired, &copy)).await {
                    Ok(unknown) if unknown.is_superset(record.unknown()) => drop(still_unknown.insert(question)),
                    Ok(_) => self.cache.lock().write_again(&key, &copy),
                    Err(Failure::Api(error)) if is_invalid(&error) => refused.push(state),
                    // The copy stays as it is, and is checked again next time.
                    Err(_) => {}
                }
            }
        }
    }

    /// The fields that the member would leave out now, by a dry run of the update.
    async fn unknown_fields_now(
        &self,
        key: &Key,
        desired: &Desired,
        copy: &CopyRecord,
    ) -> Result<BTreeSet<String>, Failure> {
        let Desired::Present { manifest, source, options, .. } = desired else { return Ok(BTreeSet::new()) };
        let path = &self.spec.resource.at_version(manifest.version()).path(key);
        let preconditions = Preconditions { uid: Some(copy.uid.to_string()), resource_version: None };
        let write = Write { path, manifest, source, options: *options, copy: Some(copy), preconditions };
        let flaws = self.dry_run_apply(&write).await?.flaws;
        Ok(flaws.map(|flaws| flaws.record().unknown().clone()).unwrap_or_default())
    }
}
