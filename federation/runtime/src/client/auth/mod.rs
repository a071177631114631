//! Gets the credential of a kubeconfig's user, and renews it when it has expired or is refused.
//!
//! kube's own layer runs a plugin several times for each client, and renews neither a plugin's certificate nor a token
//! that the server has refused.

mod credential;
mod oidc;
mod plugin;
mod stated;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use kube::config::{AuthInfo, ExecConfig};
use parking_lot::{Mutex, RwLock};
use rustls::{SignatureScheme, client::ResolvesClientCert, sign::CertifiedKey};
use serde_json::{Value, json};
use tokio::time::Instant;

pub(super) use self::credential::{Credential, bearer};
use self::oidc::Oidc;
use super::error::ConnectError;

/// How long a source is left alone after it has failed, or has given a credential that never worked. Otherwise each
/// request would run a plugin.
const PAUSE: Duration = Duration::from_secs(5);

/// The authenticators that run a plugin or spend a refresh token, by their settings. All contexts with the same user
/// share one, so that a command logs in once.
static SHARED: Mutex<Vec<(Value, Arc<Authenticator>)>> = Mutex::new(Vec::new());

pub(super) struct Authenticator {
    /// `None` if the credential can never change.
    source: Option<Box<Source>>,
    current: RwLock<Arc<Issued>>,
    /// Held during a renewal.
    last_failure: Arc<tokio::sync::Mutex<Option<(Instant, ConnectError)>>>,
}

enum Source {
    Files(AuthInfo),
    Plugin(ExecConfig),
    /// The user may have a client certificate too.
    Oidc(AuthInfo, Box<Oidc>),
}

/// A credential, and how it has fared.
pub(super) struct Issued {
    pub credential: Credential,
    at: Instant,
    has_worked: AtomicBool,
}

impl Issued {
    fn new(credential: Credential) -> Arc<Self> {
        Arc::new(Self { credential, at: Instant::now(), has_worked: AtomicBool::new(false) })
    }

    pub fn note_accepted(&self) {
        self.has_worked.store(true, Ordering::Relaxed);
    }
}

impl Authenticator {
    /// Reads what the user states. A plugin or an auth-provider is asked at the first request.
    pub fn of(user: &AuthInfo) -> Result<Arc<Self>, ConnectError> {
        let stated = stated::read(user)?;
        // As in kubectl, a stated token wins over either, and a stated certificate wins over a plugin.
        let source = match (&user.exec, &user.auth_provider, &stated.authorization) {
            (Some(plugin), _, None) if stated.certificate.is_none() => Source::Plugin(plugin.clone()),
            (_, Some(provider), None) => Source::Oidc(user.clone(), Oidc::new(provider)?.into()),
            _ => return Ok(Self::new(stated.expires.map(|_| Source::Files(user.clone())), stated)),
        };
        let settings = json!([user, user.exec.as_ref().map(|plugin| &plugin.cluster)]);
        let mut shared = SHARED.lock();
        if let Some((_, known)) = shared.iter().find(|(known, _)| *known == settings) {
            return Ok(known.clone());
        }
        let new = Self::new(Some(source), Credential { expires: Some(SystemTime::UNIX_EPOCH), ..stated });
        shared.push((settings, new.clone()));
        Ok(new)
    }

    fn new(source: Option<Source>, first: Credential) -> Arc<Self> {
        let current = RwLock::new(Issued::new(first));
        Arc::new(Self { source: source.map(Box::new), current, last_failure: Arc::default() })
    }

    /// The last credential, whether or not it has expired.
    pub fn current(&self) -> Arc<Issued> {
        self.current.read().clone()
    }

    /// The credential to send now.
    pub async fn valid(self: &Arc<Self>) -> Result<Arc<Issued>, ConnectError> {
        let current = self.current();
        match current.credential.expires {
            Some(end) if end <= SystemTime::now() => self.renew(&current).await,
            _ => Ok(current),
        }
    }

    /// Asks the source again after a 401, and returns whether there is now another credential to try.
    pub async fn replace(self: &Arc<Self>, refused: &Arc<Issued>) -> Result<bool, ConnectError> {
        if self.source.is_none() || (!refused.has_worked.load(Ordering::Relaxed) && refused.at.elapsed() < PAUSE) {
            return Ok(false);
        }
        let renewed = self.renew(refused).await?;
        let (old, new) = (&refused.credential, &renewed.credential);
        Ok(new.authorization != old.authorization || new.chain() != old.chain())
    }

    async fn renew(self: &Arc<Self>, stale: &Arc<Issued>) -> Result<Arc<Issued>, ConnectError> {
        let mut last_failure = self.last_failure.clone().lock_owned().await;
        let current = self.current();
        if !Arc::ptr_eq(&current, stale) {
            return Ok(current);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < PAUSE) {
            return Err(error.clone());
        }
        // The task outlives a request's deadline, so that a slow login is not begun again and again.
        let this = self.clone();
        let renewal = tokio::spawn(async move {
            let renewed = this.fetch(&current.credential).await.map(Issued::new);
            match &renewed {
                Ok(renewed) => *this.current.write() = renewed.clone(),
                Err(error) => *last_failure = Some((Instant::now(), error.clone())),
            }
            renewed
        });
        renewal.await.map_err(|_| ConnectError::Interrupted)?
    }

    async fn fetch(&self, last: &Credential) -> Result<Credential, ConnectError> {
        // A file may be caught while it is being replaced, and its last content may well still work.
        let reread = |user| {
            let kept = || Credential { expires: Some(SystemTime::now() + stated::REREAD_AFTER), ..last.clone() };
            stated::read(user).unwrap_or_else(|_| kept())
        };
        let mut fetched = match self.source.as_deref() {
            None => last.clone(),
            Some(Source::Files(user)) => reread(user),
            Some(Source::Plugin(plugin)) => plugin::run(plugin).await?,
            Some(Source::Oidc(user, oidc)) => {
                let (token, expires) = oidc.id_token().await?;
                Credential { authorization: Some(bearer(&token)?), expires, ..reread(user) }
            }
        };
        // A credential that is new and has expired shows that two clocks differ, so the server shall judge it.
        let now = SystemTime::now();
        fetched.expires = fetched.expires.map(|end| if end <= now { now + PAUSE } else { end });
        Ok(fetched)
    }
}

impl ResolvesClientCert for Authenticator {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.current().credential.certificate.clone()
    }

    fn has_certs(&self) -> bool {
        self.current().credential.certificate.is_some()
    }
}

impl fmt::Debug for Authenticator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Authenticator").finish_non_exhaustive()
    }
}
