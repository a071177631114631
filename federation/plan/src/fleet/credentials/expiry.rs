//! The validity of credentials, and when to renew them.

use std::time::Duration;

/// The period in which a token or a certificate is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub from: Duration,
    pub until: Duration,
}

impl Validity {
    pub fn length(self) -> Duration {
        self.until.saturating_sub(self.from)
    }

    pub fn left(self, now: Duration) -> Duration {
        self.until.saturating_sub(now)
    }

    pub fn is_half_spent(self, now: Duration) -> bool {
        self.left(now) < self.length() / 2
    }

    /// Whether the server gave less than was asked for. The two ends are rounded to seconds.
    pub fn is_capped(self, requested: Duration) -> bool {
        self.length() + Duration::from_secs(5) < requested
    }

    /// How long to wait before renewing: until the age `wanted`, or a quarter of the life if that comes first.
    ///
    /// `owned_for` is the time since this process got the token, if it did. It goes before the token's own dates, so
    /// that a member whose clock is behind, and whose tokens are born old, is not asked without pause.
    pub fn renewal_in(self, wanted: Duration, now: Duration, owned_for: Option<Duration>) -> Duration {
        let age = owned_for.unwrap_or(now.saturating_sub(self.from));
        wanted.min(self.length() / 4).saturating_sub(age)
    }
}

/// The validity of credentials that expire, and whether we renew them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub validity: Validity,
    /// The lifetime that renewals ask for. `None` if they are somebody else's to renew.
    pub requested: Option<Duration>,
}

/// How near credentials are to expiring. The variants' names appear in a condition, so renaming one breaks users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpiryState {
    RenewedAutomatically,
    LifetimeCapped,
    NotRenewed,
    RenewalFailed,
    RenewalOverdue,
    ExpiresSoon,
    Expired,
}

impl ExpiryState {
    pub fn of(Expiry { validity, requested }: Expiry, now: Duration, renewal_fails: bool) -> Self {
        match requested {
            _ if now >= validity.until => Self::Expired,
            None if validity.left(now) < validity.length() / 5 => Self::ExpiresSoon,
            None => Self::NotRenewed,
            Some(_) if renewal_fails => Self::RenewalFailed,
            Some(_) if validity.is_half_spent(now) => Self::RenewalOverdue,
            Some(requested) if validity.is_capped(requested) => Self::LifetimeCapped,
            Some(_) => Self::RenewedAutomatically,
        }
    }

    pub fn needs_attention(self) -> bool {
        !matches!(self, Self::RenewedAutomatically | Self::LifetimeCapped | Self::NotRenewed)
    }
}
