//! What to do with a signer, its bundle and a serving certificate, given only what is stored and the time.
//!
//! ```text
//! life of a signer   0% ------------------- 80% ------------- 90% ------------- 100%
//!                    signs                  its successor     the successor     it leaves
//!                                           is in the bundle  signs             the bundle
//! ```

use super::{
    certificate::{Certificate, Error, Identity, Seconds},
    lineage::LONGEST_LINEAGE,
};

/// Bounds the bundle where provided authorities are replaced long before they expire.
const MAX_REPLACED_AUTHORITIES: usize = 8;

/// The lifetimes and names that the certificates should have.
#[derive(Clone, Debug)]
pub struct Policy {
    pub signer_name: String,
    pub signer_life: Seconds,
    pub serving_life: Seconds,
    /// The DNS names and IP addresses of the server.
    pub names: Vec<String>,
    /// What clients must trust for the sake of a provided certificate.
    pub provided: Vec<Certificate>,
}

/// The stored certificates and keys. A part that cannot be read is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pub signer: Option<Identity>,
    pub successor: Option<Identity>,
    /// When the successor was first seen in the published bundle.
    pub announced: Option<Seconds>,
    /// Every signer that has not expired: earlier ones, the present one and its successor.
    pub authorities: Vec<Certificate>,
    /// The former signers and then the present one, each signed by the one before it. It is empty until a signer has
    /// been replaced.
    pub lineage: Vec<Certificate>,
    /// The authorities of provided certificates, oldest first. They vouch for the server, never for a client.
    pub provided: Vec<Certificate>,
    pub serving: Option<Identity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Let the successor sign.
    Promote,
    /// Make a signer that signs at once, because every signer is missing or has expired.
    Regenerate,
    MakeSuccessor,
    /// Put new authorities into the bundle, and take expired ones out.
    Bundle,
    /// Note that clients can now learn of the successor.
    Announce,
    IssueServing,
}

impl State {
    /// Returns the authorities that clients should trust.
    pub fn bundle(&self) -> Vec<Certificate> {
        self.authorities.iter().chain(&self.provided).cloned().collect()
    }

    /// Takes every step that is due, and returns them. `published` is the bundle that clients can read now.
    ///
    /// The result must be stored in this order: the signers, the published bundle, the serving certificate.
    pub fn advance(&mut self, policy: &Policy, published: &[Certificate], now: Seconds) -> Result<Vec<Step>, Error> {
        let mut taken = Vec::new();
        while let Some(step) = self.step(policy, published, now).filter(|step| !taken.contains(step)) {
            self.take(step, policy, now)?;
            taken.push(step);
        }
        Ok(taken)
    }

    /// The first moment after `now` at which time alone can make a step due.
    pub fn next_change(&self, policy: &Policy, now: Seconds) -> Option<Seconds> {
        let renewals = [(&self.signer, policy.signer_life), (&self.serving, policy.serving_life)];
        let renewals = renewals.into_iter().filter_map(|(held, life)| Some(held.as_ref()?.certificate.renewal(life)));
        let expiries = self.authorities.iter().chain(&self.provided).map(|authority| authority.expires);
        renewals.chain(expiries).chain(self.promotion(policy)).filter(|at| *at > now).min()
    }

    fn step(&self, policy: &Policy, published: &[Certificate], now: Seconds) -> Option<Step> {
        // A signer that is not valid yet stays: our clock may be behind, and agents trust no other signer.
        let unexpired =
            |held: &Option<Identity>| Some(held.as_ref()?.certificate.clone()).filter(|it| !it.has_expired_at(now));
        let (signer, successor) = match (unexpired(&self.signer), unexpired(&self.successor)) {
            (None, None) => return Some(Step::Regenerate),
            (None, Some(_)) => return Some(Step::Promote),
            (Some(signer), successor) => (signer, successor),
        };
        match successor {
            None if now >= signer.renewal(policy.signer_life) => return Some(Step::MakeSuccessor),
            Some(_) if self.promotion(policy).is_some_and(|at| now >= at) => return Some(Step::Promote),
            Some(next) if self.announced.is_none() && published.contains(&next) => return Some(Step::Announce),
            _ => {}
        }
        let serves = unexpired(&self.serving).is_some_and(|serving| {
            // A certificate that ends with its signer gains nothing from renewal.
            let can_wait = now < serving.renewal(policy.serving_life)
                || (serving.expires >= signer.expires && signer.expires <= now + policy.serving_life);
            // We cannot tell whose clock is wrong, so an early certificate gives way only to one that both clocks accept.
            let can_begin_sooner =
                serving.is_early_at(now) && signer.is_valid_at(now) && serving.made() < now + policy.serving_life / 2;
            can_wait
                && !can_begin_sooner
                && serving.is_signed_by(&signer)
                && policy.names.iter().all(|name| serving.has_name(name))
        });
        let (authorities, provided) = self.bundled(policy, now);
        if authorities != self.authorities || provided != self.provided {
            Some(Step::Bundle)
        } else {
            (!serves).then_some(Step::IssueServing)
        }
    }

    /// Returns when the successor begins to sign. Clients get half of the time that the old signer has left to learn of
    /// the new one.
    fn promotion(&self, policy: &Policy) -> Option<Seconds> {
        let (announced, expires) = (self.announced?, self.signer.as_ref()?.certificate.expires);
        Some(announced + ((expires - announced) / 2).min(policy.signer_life / 10))
    }

    fn bundled(&self, policy: &Policy, now: Seconds) -> (Vec<Certificate>, Vec<Certificate>) {
        let merge = |held: &[Certificate], wanted: &[Certificate]| {
            let mut all = held.to_vec();
            for each in wanted {
                all.extend((!all.contains(each)).then(|| each.clone()));
            }
            all.retain(|each| each.expires > now);
            all
        };
        let signers: Vec<_> = self.signer.iter().chain(&self.successor).map(|it| it.certificate.clone()).collect();
        let mut provided = merge(&self.provided, &policy.provided);
        let is_replaced = |each: &Certificate| !policy.provided.contains(each);
        while provided.iter().filter(|each| is_replaced(each)).count() > MAX_REPLACED_AUTHORITIES
            && let Some(oldest) = provided.iter().position(is_replaced)
        {
            provided.remove(oldest);
        }
        (merge(&self.authorities, &signers), provided)
    }

    /// Makes `next` the signer, and has the old one endorse it. Where that cannot be done, the lineage ends.
    fn hand_over_to(&mut self, next: Option<Identity>) {
        let (old, mut lineage) = (std::mem::replace(&mut self.signer, next), std::mem::take(&mut self.lineage));
        (self.successor, self.announced) = (None, None);
        let Some((old, next)) = old.zip(self.signer.as_ref()) else { return };
        let Ok(endorsement) = old.endorse(next) else { return };
        if !lineage.last().is_some_and(|last| last.has_key_of(&old.certificate)) {
            lineage = vec![old.certificate];
        }
        lineage.push(endorsement);
        self.lineage = lineage.split_off(lineage.len().saturating_sub(LONGEST_LINEAGE));
    }

    fn take(&mut self, step: Step, policy: &Policy, now: Seconds) -> Result<(), Error> {
        let new_signer = || Identity::new_signer(&policy.signer_name, now, policy.signer_life).map(Some);
        match step {
            Step::Promote => self.hand_over_to(self.successor.clone()),
            Step::Regenerate => self.hand_over_to(new_signer()?),
            Step::MakeSuccessor => (self.successor, self.announced) = (new_signer()?, None),
            Step::Bundle => (self.authorities, self.provided) = self.bundled(policy, now),
            Step::Announce => self.announced = Some(now),
            Step::IssueServing => {
                let issue = |signer: &Identity| signer.issue_for_server(&policy.names, now, policy.serving_life);
                self.serving = self.signer.as_ref().map(issue).transpose()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
