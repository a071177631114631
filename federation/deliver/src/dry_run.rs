//! Dry runs of an apply, and the checks that rest on one before the first write to an object that was there already.

use federation_plan::{
    CopyRecord, Reason,
    flaws::Flaws,
    ownership::{FieldsEntry, changed_values, differing_values, drop_released, takeover::may_be_kubefeds},
    step::{Terms, adoption_hold, checks_adoption},
};
use serde_json::Value;

use crate::{
    apply::Live,
    failure::Failure,
    flawed::{Write, is_flaw},
    push::Copies,
    sighting::Sighting,
};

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
    /// `claimed` is the `managedFields` that the real write would set first, if any.
    pub(crate) async fn dry_run(&self, write: &Write<'_>, claimed: Option<&[FieldsEntry]>) -> Result<DryRun, Failure> {
        let (json, flaws) = match self.api.send(write.apply(write.manifest).dry_run()).await {
            Err(error) if is_flaw(&error) => {
                let flaws = self.accepted_flaws(write).await?;
                (self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run()).await?, Some(flaws))
            }
            outcome => (outcome?, None),
        };
        let (mut object, entries) =
            (serde_json::from_slice(&json)?, Sighting::decode(&self.spec, &json)?.meta.managed_fields);
        if let Some(claimed) = claimed {
            drop_released(&mut object, &entries, claimed);
        }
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
        write: &Write<'_>,
        terms: Terms,
        live: &Live,
        claimed: Option<&[FieldsEntry]>,
    ) -> Result<(), Failure> {
        let Some(copy) = write.copy.filter(|copy| self.needs_first_check(copy, terms)) else { return Ok(()) };
        let (changes, flaws) = match self.dry_run(write, claimed).await {
            Ok(DryRun { object, entries, flaws }) => (changed_values(&live.object, &object, &entries), flaws),
            // The real write moves fields first, and may then be accepted.
            Err(Failure::Api(error)) if error.code() == Some(422) && may_be_kubefeds(copy) => return Ok(()),
            // An immutable field differs, or a list item that the real write would put in the place of the member's.
            Err(Failure::Api(error)) if error.code() == Some(422) => {
                (differing_values(&live.object, &write.manifest.to_value()), None)
            }
            Err(failure) => return Err(failure),
        };
        if may_be_kubefeds(copy) {
            let misspelt = flaws.map(|flaws| flaws.misspelt_at_takeover(&changes)).unwrap_or_default();
            return self.refuse_unknown(Reason::UpdateFailed, write.manifest, &misspelt).await;
        }
        adoption_hold(&changes, live.entries()).map_or(Ok(()), |hold| Err(hold.into()))
    }
}
