//! Creates a copy.

use std::sync::atomic::Ordering;

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::render::{Manifest, Preconditions, SourceMark};
use federation_runtime::{Key, Request, Resource};

use super::write::Write;
use crate::{
    cache::Decision,
    quirks::{is_shape_error, refuses_version_on_create},
    syncer::{Failure, Syncer},
};

/// A resource version that makes an apply create-only: the server compares it only if the object exists, and no object
/// has it.
const CREATE_ONLY: &str = "1";

impl Syncer {
    /// Creates the copy, and fails with a conflict rather than touch an object that is there already.
    pub(crate) async fn create(
        &self,
        key: &Key,
        decision: &Decision,
        manifest: &Manifest,
        source: &SourceMark,
    ) -> Result<(), Failure> {
        if let Some((plural, name)) = self.spec.target.prerequisite(&manifest.json()) {
            let path = Resource::new("", "v1", plural).path(&Key::new(key.namespace(), &name));
            self.api.send(Request::get(path).metadata()).await?;
        }
        let resource = self.written_to(decision);
        let mut annotated = None;
        let options = decision.desired.options();
        let write = Write {
            path: &resource.path(key),
            manifest,
            source,
            options,
            copy: None,
            preconditions: Preconditions::default(),
        };
        if self.refuses_create_only.load(Ordering::Relaxed) {
            // A plain create would drop an unknown field without a word.
            annotated = Some(self.accepted_flaws(&write).await?.annotated(manifest));
        } else {
            let preconditions = Preconditions { uid: None, resource_version: Some(CREATE_ONLY.into()) };
            let write = Write { preconditions, ..write };
            let mut outcome = self.send(write.apply(manifest)).await;
            if outcome.as_ref().is_err_and(is_shape_error) {
                let flaws = self.accepted_flaws(&write).await?;
                if flaws.has_repeats() {
                    annotated = Some(flaws.annotated(manifest));
                } else {
                    outcome = self.send(write.apply(&flaws.applicable(manifest))).await;
                }
            }
            match outcome {
                Ok(created) => {
                    self.record_apply(key, decision, created, manifest);
                    return Ok(());
                }
                Err(_) if annotated.is_some() => {}
                Err(error) if refuses_version_on_create(&error) => {
                    self.refuses_create_only.store(true, Ordering::Relaxed);
                }
                Err(error) => return Err(error.into()),
            }
        }
        // A plain create leaves no apply of ours in `managedFields`, so the next step is an update, which adds one.
        let body = annotated.as_ref().unwrap_or(manifest).body(source, &Preconditions::default());
        let request = Request::create(resource.collection_path(key.namespace()), FIELD_MANAGER, body);
        let created = self.send(request).await?;
        self.cache.lock().read(key, decision, created, None);
        Ok(())
    }
}
