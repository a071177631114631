//! Makes the message for an item of the outbox, from the state at that moment.

use super::{
    pacing::{Subject, Transfer},
    state::{Outgoing, State},
};
use crate::{
    convert::desired,
    outbox::SendPriority,
    wire::{self, ToAgent},
};

impl State {
    /// Returns the message for `item`, unless there is none any more.
    pub fn message_for(&mut self, item: Outgoing, leading_millis: u32) -> Option<ToAgent> {
        let message = match item {
            Outgoing::Grant => {
                ToAgent::Grant(wire::Grant { ping: self.session.as_ref()?.last_ping, millis: leading_millis })
            }
            Outgoing::Checkpoint => ToAgent::Checkpoint(self.pacing()?.checkpoint()),
            Outgoing::Begin { .. } => ToAgent::Begin(()),
            Outgoing::End { .. } => ToAgent::End(()),
            Outgoing::Subscribe { subscription } => ToAgent::Subscribe(wire::Subscribe {
                subscription,
                spec: Some(desired::write_spec(&self.caches.get(&subscription)?.spec)),
            }),
            Outgoing::Desired { subscription, key } => {
                let takes_parts = self.pacing().is_some();
                let cache = self.caches.get_mut(&subscription)?;
                let desired = wire::DesiredCopy { subscription, ..cache.take_unsent(&key, takes_parts)? };
                if cache.owes_manifest(&key, desired.serial) {
                    self.enqueue(SendPriority::Large, Outgoing::Manifest { subscription, key });
                }
                ToAgent::Desired(desired)
            }
            Outgoing::Manifest { subscription, key } => {
                let desired = wire::DesiredCopy { subscription, ..self.caches.get(&subscription)?.owed(&key)? };
                let subject = Subject::Manifest { subscription, key, serial: desired.serial };
                self.send_part(Transfer::new(subject, ToAgent::Desired(desired)))?
            }
            Outgoing::CaughtUp { subscription } => ToAgent::CaughtUp(subscription),
            Outgoing::Unsubscribe { subscription } => ToAgent::Unsubscribe(subscription),
            Outgoing::Question { number } => self.question(number)?,
            Outgoing::LargeQuestion { number } => {
                self.send_part(Transfer::new(Subject::Question { number }, self.question(number)?))?
            }
            Outgoing::NextPart => {
                let transfer = self.pacing()?.transfer.take()?;
                self.send_part(transfer)?
            }
        };
        if matches!(message, ToAgent::Desired(_) | ToAgent::Part(_)) {
            if self.pacing().is_some_and(|pacing| pacing.count(message.encoded_len())) {
                self.enqueue(SendPriority::Control, Outgoing::Checkpoint);
            }
            self.follow_window();
        }
        Some(message)
    }

    fn question(&self, number: u32) -> Option<ToAgent> {
        Some(ToAgent::Question(self.session.as_ref()?.questions.get(&number)?.question.clone()))
    }

    /// Returns the next part of a transfer that is still wanted, and queues the part after it.
    fn send_part(&mut self, mut transfer: Transfer) -> Option<ToAgent> {
        let part = transfer.next_part();
        match &transfer.subject {
            Subject::Manifest { subscription, key, serial } => {
                let cache = self.caches.get_mut(subscription).filter(|cache| cache.owes_manifest(key, *serial))?;
                if part.is_last {
                    cache.manifest_sent(key);
                }
            }
            Subject::Question { number } if !self.session.as_ref()?.questions.contains_key(number) => return None,
            Subject::Question { .. } => {}
        }
        if !part.is_last {
            self.pacing()?.transfer = Some(transfer);
            self.enqueue(SendPriority::Part, Outgoing::NextPart);
        }
        Some(ToAgent::Part(part))
    }
}
