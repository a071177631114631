//! Which certificate this replica presents.

use std::{path::Path, sync::Arc, time::Duration};

use federation_runtime::{
    Meta,
    controller::{
        conditions::Aspect,
        reflector::{only, reflector},
    },
    pki::{Certificate, FileError, Files, Identity, Provided, Seconds, now},
    telemetry::metrics::{Family, Gauge},
};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{
    framework::{controller::Context, owned::Owned},
    shared::certificates,
};

/// How often to look at the folder, in which a mounted Secret changes by a swap of links, and at what becomes true with
/// time.
const POLL: Duration = Duration::from_secs(1);
/// How long an API server takes to act on a new bundle.
const SETTLING: Duration = Duration::from_secs(1);
/// The longest wait for the leader's own mount to catch up, which takes a kubelet a minute or two.
const LONGEST_WAIT: Duration = Duration::from_secs(180);

static TIME_LEFT: Family<Gauge, 1> = Family::new(
    "federation_certificate_seconds_left",
    "Until the certificate that this replica serves, or the present signer, expires.",
    ["certificate"],
);
static LIFETIME: Family<Gauge, 1> = Family::new(
    "federation_certificate_lifetime_seconds",
    "The whole life of the certificate that this replica serves, or of the present signer.",
    ["certificate"],
);

/// `--cert-dir`, with the last good certificate that it held.
pub(super) struct Folder<'a> {
    context: &'a Context,
    path: Option<&'a Path>,
    provide: watch::Sender<Option<Provided>>,
    files: Option<Result<Files, FileError>>,
}

impl<'a> Folder<'a> {
    pub async fn open(context: &'a Context, path: Option<&'a Path>, provide: watch::Sender<Option<Provided>>) -> Self {
        let mut folder = Self { context, path, provide, files: None };
        folder.read().await;
        folder
    }

    pub async fn follow(mut self) {
        while self.path.is_some() {
            sleep(POLL).await;
            self.read().await;
        }
    }

    async fn read(&mut self) {
        let Some(path) = self.path else { return };
        let files = Files::read(path).await;
        if self.files.as_ref() == Some(&files) {
            return;
        }
        let folder = format!("--cert-dir {}", path.display());
        let problem = match self.files.insert(files).as_ref().map_err(Clone::clone).and_then(Files::parse) {
            Ok(provided) => {
                if provided.is_none() {
                    tracing::info!("{folder} holds no tls.crt, so the manager's own certificate is served");
                }
                self.provide.send_replace(provided);
                None
            }
            Err(cause) => Some(format!("{folder} is unusable, so the last good certificate stays: {cause}")),
        };
        if let Some(problem) = &problem {
            tracing::warn!("{problem}");
        }
        self.context.conditions.set(Aspect::Degraded, "InvalidCertificate", problem);
    }
}

pub(super) async fn keep_presenting(context: &Context, provided: &watch::Receiver<Option<Provided>>) {
    let (served, namespace) = (&context.process.certificates, &context.host.system_namespace);
    let api = || context.host.api.clone();
    let decode = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap_or_default();
    let signers = |_: Meta, json: &[u8]| {
        let state = certificates::signers(&decode(json));
        (state.bundle(), state.signer.map(|signer| signer.certificate))
    };
    let (mut signers, follow_signers) = reflector(api(), Owned::signer(namespace).query(), signers);
    let (mut own, follow_own) =
        reflector(api(), Owned::serving(namespace).query(), |_, json: &[u8]| certificates::identity(&decode(json)));
    let present = async {
        let mut chooser = Chooser::default();
        let [serving_gauges, signer_gauges] = ["serving", "signer"].map(Gauges::new);
        loop {
            let (bundle, signer) = only(&mut signers).unzip();
            if let Some(bundle) = &bundle {
                served.set_bundle(bundle);
            }
            let signer = signer.flatten();
            let has_early_signer = signer.as_ref().is_some_and(|signer| signer.is_early_at(now()));
            signer_gauges.show(signer);
            let (provided, bundle) = (provided.borrow().clone(), served.bundle().borrow().clone());
            let offer = Offer { provided: provided.map(|it| it.identity), own: only(&mut own).flatten(), bundle };
            let lapse = offer.provided.as_ref().filter(|it| it.certificate.has_expired_at(now()));
            let lapse = lapse.map(|_| "the certificate in --cert-dir is expired; replace it".into());
            context.conditions.set(Aspect::Degraded, "CertificateExpired", lapse);
            let early = match &offer.provided {
                Some(provided) if provided.certificate.is_early_at(now()) => Some("the certificate in --cert-dir"),
                _ => has_early_signer.then_some("the signer"),
            };
            let early = early.map(|what| format!("{what} is not valid yet by this manager's clock; correct the clock"));
            context.conditions.set(Aspect::Degraded, "CertificateNotYetValid", early);
            if let Some(identity) = chooser.choose(offer, served.identity().as_ref(), Instant::now(), now()) {
                tracing::info!(seconds_left = identity.certificate.expires - now(), "serving a new certificate");
                served.present(identity);
            }
            serving_gauges.show(served.identity().map(|identity| identity.certificate));
            tokio::select! {
                _ = signers.changed() => {}
                _ = own.changed() => {}
                () = sleep(POLL) => {}
            }
        }
    };
    tokio::join!(follow_signers, follow_own, present);
}

/// The series of one certificate.
struct Gauges {
    time_left: Arc<Gauge>,
    lifetime: Arc<Gauge>,
}

impl Gauges {
    fn new(name: &str) -> Self {
        Self { time_left: TIME_LEFT.with([name]), lifetime: LIFETIME.with([name]) }
    }

    fn show(&self, certificate: Option<Certificate>) {
        let expires = certificate.as_ref().map(|certificate| certificate.expires);
        let lifetime = certificate.map(|certificate| certificate.expires - certificate.made());
        self.time_left.follow(move || Some((expires? - now()) as f64));
        self.lifetime.follow(move || Some(lifetime? as f64));
    }
}

struct Offer {
    provided: Option<Identity>,
    own: Option<Identity>,
    bundle: Vec<Certificate>,
}

/// Delays a provided certificate until clients can know its authority, as long as the present one still serves.
#[derive(Default)]
struct Chooser(Option<Waiting>);

struct Waiting {
    identity: Identity,
    since: Instant,
    trusted_since: Option<Instant>,
}

impl Chooser {
    /// The certificate to present in place of `current`, if any.
    fn choose(&mut self, offer: Offer, current: Option<&Identity>, at: Instant, now: Seconds) -> Option<Identity> {
        let is_valid = |identity: &Identity| identity.certificate.is_valid_at(now);
        let waiting = self.0.take();
        let Some(identity) = offer.provided.filter(|provided| !provided.certificate.has_expired_at(now)) else {
            return offer.own.filter(|own| Some(own) != current);
        };
        let is_early = identity.certificate.is_early_at(now);
        if Some(&identity) == current || (is_early && current.is_some_and(is_valid)) {
            return None;
        }
        let waiting = waiting.filter(|waiting| waiting.identity == identity);
        let Waiting { identity, since, trusted_since } =
            waiting.unwrap_or(Waiting { identity, since: at, trusted_since: None });
        let trusted_since = identity.is_trusted_by(&offer.bundle).then(|| trusted_since.unwrap_or(at));
        let can_wait = current.is_some_and(|current| is_valid(current) && current.is_trusted_by(&offer.bundle));
        if !can_wait || trusted_since.is_some_and(|since| at - since >= SETTLING) || at - since >= LONGEST_WAIT {
            return Some(identity);
        }
        self.0 = Some(Waiting { identity, since, trusted_since });
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provided_certificate_wins_once_clients_can_accept_it() {
        const START: Seconds = 1_800_000_000;
        let [own, theirs] = [10_000, 1_000].map(|life| Identity::new_signer("ca", START, life).unwrap());
        let began = Instant::now();
        // Each look: the time, and whether the bundle vouches for the provided certificate.
        for (current, looks, expected) in [
            (None, &[(0, false)][..], Some(&theirs)),
            (Some(&theirs), &[(0, true)], None),
            (Some(&own), &[(0, false), (179, false)], None),
            (Some(&own), &[(0, false), (180, false)], Some(&theirs)),
            (Some(&own), &[(0, false), (9, true)], None),
            (Some(&own), &[(0, false), (9, true), (10, true)], Some(&theirs)),
            (Some(&theirs), &[(1_000, true)], Some(&own)),
        ] {
            let (mut chooser, mut chosen) = (Chooser::default(), None);
            for &(second, is_trusted) in looks {
                let bundle = [&own].into_iter().chain(is_trusted.then_some(&theirs)).map(|it| it.certificate.clone());
                let offer = Offer { provided: Some(theirs.clone()), own: Some(own.clone()), bundle: bundle.collect() };
                chosen = chooser.choose(offer, current, began + Duration::from_secs(second), START + second as Seconds);
            }
            assert_eq!(chosen.as_ref(), expected, "{looks:?}");
        }
    }

    #[test]
    fn a_provided_certificate_that_is_not_valid_yet_is_not_given_up_for_our_own() {
        const NOW: Seconds = 1_800_000_000;
        let [own, earlier, early] = [NOW, NOW, NOW + 600].map(|made| Identity::new_signer("ca", made, 1_000).unwrap());
        for (current, expected) in [(None, Some(&early)), (Some(&early), None), (Some(&earlier), None)] {
            let offer = Offer { provided: Some(early.clone()), own: Some(own.clone()), bundle: Vec::new() };
            assert_eq!(Chooser::default().choose(offer, current, Instant::now(), NOW).as_ref(), expected);
        }
    }
}
