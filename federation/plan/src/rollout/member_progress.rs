//! Brings one member's state up to date with what is seen of it.

use federation_crds::rollout::{MemberProgress, MemberState};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::{SignedDuration, Timestamp},
};

use super::{
    delivery_state::DeliveryState,
    run::{Start, give, set_idle},
};
use crate::common::{LIST_BYTES, shorten};

/// What a member has to meet to be done with a revision.
pub(super) struct Criteria {
    pub revision: i64,
    /// The revision is not the stable one, so even a member that is done can fail it.
    pub on_trial: bool,
    pub soak: SignedDuration,
    pub deadline: SignedDuration,
    /// Since when this leader could have heard of every copy, if it can now.
    pub listening_since: Option<Timestamp>,
    pub now: Timestamp,
}

impl Criteria {
    /// Updates the member's state. Returns the cause in full if the member has just failed.
    pub fn update(&self, member: &mut MemberProgress, delivery: &DeliveryState) -> Option<String> {
        use MemberState::{Done, Failed, Paused, Unreachable, Updating, Waiting};
        let brief = |words: &str| Some(shorten(words, LIST_BYTES));
        let is_given = member.revision == self.revision;
        let mut failure = None;
        match (member.state, delivery) {
            (Updating, DeliveryState::Unknown) if self.end_of_silence(member).is_some_and(|end| end <= self.now) => {
                failure = Some(self.late("it has reported no result"));
            }
            (_, DeliveryState::Unknown) => {}
            (Done, DeliveryState::Failed(cause) | DeliveryState::Refused(cause)) if is_given && self.on_trial => {
                failure = Some(cause.clone());
            }
            // A member that was done needs no second soak, or a fleet with autoscalers would never finish.
            (Done, DeliveryState::Progressing(cause)) if is_given && self.on_trial => {
                member.start_time.get_or_insert(MicroTime(self.now));
                member.message = brief(cause);
                failure = self.due(member).filter(|due| *due <= self.now).map(|_| self.late(cause));
            }
            (Done, _) if is_given => set_idle(member, Done, None),
            // On trial, the failure stands until a person answers it.
            (Failed, delivery) if is_given && (self.on_trial || *delivery != DeliveryState::Healthy) => {}
            (_, DeliveryState::Unreachable(cause)) => set_idle(member, Unreachable, brief(cause)),
            (_, DeliveryState::Paused(cause)) => set_idle(member, Paused, brief(cause)),
            _ if !is_given => set_idle(member, Waiting, None),
            (state, delivery) => {
                if matches!(state, Unreachable | Paused | Waiting | Failed) {
                    let start = if member.recovering { Start::Recovering } else { Start::Normal };
                    give(member, self.revision, start, self.now);
                }
                match delivery {
                    DeliveryState::Refused(cause) => failure = Some(cause.clone()),
                    DeliveryState::Failed(cause) if !member.recovering => failure = Some(cause.clone()),
                    DeliveryState::Failed(cause) | DeliveryState::Progressing(cause) => {
                        (member.state, member.message) = (Updating, brief(cause));
                        failure = self.due(member).filter(|due| *due <= self.now).map(|_| self.late(cause));
                    }
                    _ => self.soak(member),
                }
            }
        }
        failure.inspect(|cause| set_idle(member, Failed, brief(cause)))
    }

    fn late(&self, cause: &str) -> String {
        format!("not healthy within {:#}: {cause}", self.deadline)
    }

    /// When a member that has reported nothing fails. The deadline counts from when this leader began to listen, since
    /// a new leader's ignorance is no fault of the member's.
    pub fn end_of_silence(&self, member: &MemberProgress) -> Option<Timestamp> {
        let due = self.due(member).filter(|_| member.state == MemberState::Updating)?;
        Some(due.max(self.listening_since?.checked_add(self.deadline).ok()?))
    }

    fn soak(&self, member: &mut MemberProgress) {
        if member.state != MemberState::Soaking {
            (member.state, member.soak_time) = (MemberState::Soaking, Some(MicroTime(self.now)));
            (member.message, member.recovering) = (None, false);
        }
        if self.due(member).is_none_or(|due| due <= self.now) {
            set_idle(member, MemberState::Done, None);
        }
    }

    /// When the member's soak is over, or its time is up. A soak that was broken off does not count against the
    /// deadline.
    pub fn due(&self, member: &MemberProgress) -> Option<Timestamp> {
        let (from, span) = match (member.state, &member.soak_time) {
            (MemberState::Soaking, since) => (since, self.soak),
            (MemberState::Updating | MemberState::Done, None) => (&member.start_time, self.deadline),
            (MemberState::Updating, Some(_)) => (&member.start_time, self.deadline.saturating_add(self.soak)),
            _ => return None,
        };
        Some(from.as_ref()?.0.checked_add(span).unwrap_or(Timestamp::MAX))
    }
}
