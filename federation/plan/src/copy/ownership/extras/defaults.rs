//! Decides which dry runs tell a copy's defaults from its other extras, and what follows from their results.

use super::fields::Extras;
use crate::{json::Value, render::Manifest};

/// The dry runs that a member makes for one copy. Each returns what the member would store, or `None` if it would
/// refuse the object.
pub trait DryRuns {
    /// A failure of the request, which says nothing about the object.
    type Error;

    /// Tries a plain update of the copy, which sets all defaults anew.
    fn update(&self, object: Value) -> impl Future<Output = Result<Option<Value>, Self::Error>> + Send;

    /// Tries to create the object under another name.
    fn create(&self, object: Value) -> impl Future<Output = Result<Option<Value>, Self::Error>> + Send;
}

/// How an update has to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateMethod {
    Apply,
    /// An apply would turn an emptied map or list into null, so a plain update stores the result first.
    PlainUpdateFirst,
}

impl Extras<'_> {
    /// Finds the defaults among the extras, and those that are stale. One dry run is enough for a copy that has no
    /// others.
    ///
    /// `body` is `manifest` with the marks that a write adds. `manifest` gains the values that only a new object would
    /// get.
    pub async fn classify_defaults<Member: DryRuns>(
        &mut self,
        manifest: &mut Manifest,
        body: Value,
        member: &Member,
    ) -> Result<UpdateMethod, Member::Error> {
        let updated = member.update(self.with_protected_fields(body.clone())).await?;
        // A refused update shows no defaults, but a new object does. An immutable default may then be found to differ.
        let mut created = if updated.is_none() { member.create(body.clone()).await? } else { None };
        let mut is_explained = false;
        if let Some(stored) = updated.as_ref().or(created.as_ref()) {
            self.find_defaults(stored);
            is_explained = !self.has_undecided() || self.try_earlier_object(manifest, updated.as_ref(), member).await?;
        }
        if let Some(updated) = updated.as_ref().filter(|updated| self.may_suppress_default(updated)) {
            let with_defaults = member.update(self.with_kept_fields(body.clone())).await?;
            self.renew_suppressing_defaults(updated, with_defaults.as_ref());
        }
        // Without an answer about the earlier object, a new one still tells a stale default from a webhook's field.
        let mut may_have_leftovers = self.may_have_leftovers() || (!is_explained && self.has_unowned());
        if let Some(updated) = &updated
            && (may_have_leftovers || self.has_dropped())
        {
            created = member.create(body).await?;
            if let Some(created) = created.as_ref().filter(|_| may_have_leftovers) {
                self.find_leftovers(updated, created);
                may_have_leftovers = false;
            }
        }
        if let Some(created) = &created {
            *manifest = self.as_first_delivered(manifest, updated.as_ref(), created);
        }
        if !is_explained {
            self.leave_to_the_apply();
        }
        if may_have_leftovers {
            manifest.withhold_record();
        }
        let would_nullify = updated.is_some_and(|updated| self.would_nullify(&updated));
        Ok(if would_nullify { UpdateMethod::PlainUpdateFirst } else { UpdateMethod::Apply })
    }

    /// Whether [`Self::classify_defaults`] has anything to find out.
    pub fn needs_dry_runs(&self) -> bool {
        self.has_undecided() || self.has_dropped()
    }

    /// Finds the stale defaults by a dry run of the fields that we sent before, and returns whether the member accepts
    /// those.
    async fn try_earlier_object<Member: DryRuns>(
        &mut self,
        manifest: &Manifest,
        updated: Option<&Value>,
        member: &Member,
    ) -> Result<bool, Member::Error> {
        let mut stored = self.try_like(updated, self.earlier_object(), member).await?;
        if stored.is_none() {
            stored = self.try_like(updated, self.completed_earlier_object(manifest), member).await?;
        }
        Ok(stored.map(|stored| self.find_stale(&stored)).is_some())
    }

    /// Tries `object` in the way in which the member has accepted the manifest: in an update if that gave `updated`, or
    /// else as a new object.
    async fn try_like<Member: DryRuns>(
        &self,
        updated: Option<&Value>,
        object: Value,
        member: &Member,
    ) -> Result<Option<Value>, Member::Error> {
        match updated {
            Some(_) => member.update(self.with_protected_fields(object)).await,
            None => member.create(object).await,
        }
    }
}
