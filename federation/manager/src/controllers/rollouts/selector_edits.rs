//! Decides when an edit of a policy's selector takes effect.
//!
//! The selector in status stays in force beside the edited one until a status write replaces it. So no object leaves its
//! policy before the edit has been judged here, and a restart changes nothing.

use std::time::Duration;

use federation_crds::rollout::RolloutPolicyStatus as Status;
use federation_plan::{Selector, rollout::Narrowing};
use federation_runtime::{
    ApiError, Meta,
    controller::watch::{Query, list},
};
use tokio::time::Instant;

use super::{
    Controller,
    edits::QUIET,
    state::{Noticed, PolicyState},
};
use crate::host::ignore_missing;

/// How often a slip is judged again. An object that neither selector matches can end it, and wakes no policy.
pub(super) const SLIP_POLL: Duration = Duration::from_secs(10);

pub(super) enum SelectorEdit {
    /// The selector has not been edited, or the edit can take effect.
    Accepted,
    /// The edit lets objects go, and the rest of the same apply may still arrive for this long.
    Recent(Duration),
    /// The edit looks like a mistake. The text has the cause and the remedy.
    Slip(String),
}

impl Controller {
    pub(super) async fn review_selector_edit(
        &self,
        policy: &Meta,
        edited: Option<&Selector>,
        status: &Status,
        policy_state: &mut PolicyState,
    ) -> Result<SelectorEdit, ApiError> {
        let earlier = status.selected_by.as_deref().and_then(Selector::from_json);
        let Some((earlier, edited)) = earlier.zip(edited).filter(|(earlier, edited)| earlier != *edited) else {
            return Ok(SelectorEdit::Accepted);
        };
        let Some(types) = self.rollouts.types.lock().clone() else { return Ok(SelectorEdit::Recent(QUIET)) };
        let mut objects = Vec::new();
        for resource in types {
            let query = Query { metadata_only: true, ..Query::all(resource, policy.namespace.as_deref()) };
            let keep =
                |json: &[u8]| objects.extend(<Meta>::of(json).ok().filter(|it| !it.is_deleting()).map(|it| it.labels));
            ignore_missing(list(&self.host.api, &query, keep).await)?;
        }
        let Some(narrowing) = Narrowing::of(&earlier, edited, &objects) else { return Ok(SelectorEdit::Accepted) };
        policy_state.narrowing.take_if(|noticed| noticed.generation != policy.generation);
        let noticed =
            policy_state.narrowing.get_or_insert(Noticed { generation: policy.generation, at: Instant::now() });
        let pause = QUIET.saturating_sub(noticed.at.elapsed());
        Ok(match narrowing {
            _ if !pause.is_zero() => SelectorEdit::Recent(pause),
            Narrowing::Ordinary => SelectorEdit::Accepted,
            Narrowing::Slip(words) => SelectorEdit::Slip(words),
        })
    }
}
