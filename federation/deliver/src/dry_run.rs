//! Dry runs of writes, and the checks that rest on one before the first write to an object that was there already.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    CopyRecord, Manifest, Preconditions, Reason,
    flaws::Flaws,
    ownership::{FieldsEntry, changed_values, differing_values, takeover::may_be_kubefeds},
    step::{Terms, adoption_hold, checks_adoption},
};
use federation_runtime::{ApiError, Key, Request};
use serde_json::Value;

use crate::{
    apply::Live,
    failure::Failure,
    flawed::{Write, is_flaw},
    preparation::Preparation,
    push::Copies,
    sighting::Sighting,
    table::Job,
};

/// Leaves room for a suffix within the shortest limit on a name, which is a CronJob's.
const TRIAL_NAME_PREFIX: usize = 44;

/// Asks what the member would store for a whole object in the place of one copy.
pub(crate) struct Trial<'a> {
    pub copies: &'a Copies,
    pub key: &'a Key,
    pub job: &'a Job,
    pub write: &'a Write<'a>,
    pub live: &'a Live,
}

/// What the member would store, or why it would refuse the object.
pub(crate) type Tried = Result<Value, ApiError>;

impl Trial<'_> {
    /// The manifest with our marks.
    pub fn body(&self, manifest: &Manifest) -> Result<Value, ApiError> {
        Ok(serde_json::from_slice(&manifest.body(self.write.source, &Preconditions::default()))?)
    }

    /// Tries a plain update, which sets all defaults anew.
    pub async fn update(&self, mut object: Value) -> Result<Tried, ApiError> {
        object["metadata"]["resourceVersion"] = self.live.object["metadata"]["resourceVersion"].clone();
        self.copies.try_out(Request::replace(self.write.path.into(), FIELD_MANAGER, object.to_string().into())).await
    }

    /// Tries a creation. `None` if the member would refuse it.
    pub async fn create(&self, object: Value) -> Result<Option<Value>, ApiError> {
        Ok(self.copies.create_under_another_name(self.key, self.job, object).await?.ok())
    }
}

/// What the member would store.
pub(crate) struct DryRun {
    pub object: Value,
    /// The `managedFields` of `object`.
    pub entries: Vec<FieldsEntry>,
    pub flaws: Option<Flaws>,
}

impl DryRun {
    /// Says what the member would ignore.
    pub fn warning(&self) -> Option<String> {
        self.flaws.as_ref().map(|flaws| flaws.record().warning())
    }
}

impl Copies {
    /// Makes a write as a dry run. The outer error is a failure to ask.
    pub(crate) async fn try_out(&self, request: Request) -> Result<Tried, ApiError> {
        match self.api.send(request.dry_run()).await {
            Ok(stored) => Ok(Ok(serde_json::from_slice(&stored)?)),
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) || error.already_exists() => Ok(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// What the member's admission would make of a new copy.
    pub(crate) async fn create_under_another_name(
        &self,
        key: &Key,
        job: &Job,
        mut object: Value,
    ) -> Result<Tried, ApiError> {
        let prefix = format!("{:.TRIAL_NAME_PREFIX$}", key.name());
        object["metadata"]["name"] = format!("{}-dry-run", prefix.trim_end_matches('.')).into();
        let collection = self.written_to(job).collection_path(key.namespace());
        self.try_out(Request::create(collection, FIELD_MANAGER, object.to_string().into())).await
    }

    /// Tries the apply with the `managedFields` that the copy has now.
    pub(crate) async fn dry_run(&self, write: &Write<'_>) -> Result<DryRun, Failure> {
        let (json, flaws) = match self.api.send(write.apply(write.manifest).dry_run()).await {
            Err(error) if is_flaw(&error) => {
                let flaws = self.accepted_flaws(write).await?;
                (self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run()).await?, Some(flaws))
            }
            outcome => (outcome?, None),
        };
        let (mut object, entries) =
            (serde_json::from_slice(&json)?, Sighting::decode(&self.spec, &json)?.meta.managed_fields);
        if let Some(flaws) = flaws.as_ref().filter(|flaws| flaws.has_repeats()) {
            flaws.restore_repeats(write.manifest, &mut object);
        }
        Ok(DryRun { object, entries, flaws })
    }

    /// Whether [`Self::check_first_write`] has anything to check.
    pub(crate) fn needs_first_check(&self, copy: &CopyRecord, terms: Terms) -> bool {
        may_be_kubefeds(copy) || checks_adoption(&self.spec.target, copy, terms, self.spec.policy)
    }

    /// Declines an adoption that would change a value, and a takeover that a misspelt field would make remove one.
    pub(crate) async fn check_first_write(
        &self,
        trial: &Trial<'_>,
        preparation: &mut Preparation<'_>,
    ) -> Result<(), Failure> {
        let Trial { write, live, job, .. } = trial;
        let Some(copy) = write.copy.filter(|copy| self.needs_first_check(copy, job.order.terms())) else {
            return Ok(());
        };
        let (mut changes, flaws) =
            match self.dry_run(&Write { manifest: &preparation.manifest, ..(*write).clone() }).await {
                Ok(DryRun { object, entries, flaws }) => (changed_values(&live.object, &object, &entries), flaws),
                // The real write moves fields first, and may then be accepted.
                Err(Failure::Api(error)) if error.code() == Some(422) && may_be_kubefeds(copy) => return Ok(()),
                // An immutable field differs, or the real write would first remove a field that is in the way.
                Err(Failure::Api(error)) if error.code() == Some(422) => {
                    drop(trial.resolve_conflicts(preparation).await?);
                    (differing_values(&live.object, &preparation.manifest.to_value()), None)
                }
                Err(failure) => return Err(failure),
            };
        if may_be_kubefeds(copy) {
            changes.extend(preparation.extras.dropped());
            let misspelt = flaws.map(|flaws| flaws.misspelt_at_takeover(&changes)).unwrap_or_default();
            return self.refuse_unknown(Reason::UpdateFailed, write.manifest, &misspelt).await;
        }
        changes.extend(preparation.extras.lost());
        adoption_hold(&changes, live.entries()).map_or(Ok(()), |hold| Err(hold.into()))
    }
}
