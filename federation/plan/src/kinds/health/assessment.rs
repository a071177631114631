//! The result of a health check.

/// Whether a copy does what it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Progressing,
    Failed,
    /// The copy is delivered, and nothing tells whether it works. Nothing waits for it, and it is never called healthy.
    NotJudged,
}

impl Health {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Healthy, Self::Progressing, Self::Failed, Self::NotJudged]
            .into_iter()
            .find(|health| health.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Progressing => "Progressing",
            Self::Failed => "Failed",
            Self::NotJudged => "NotJudged",
        }
    }
}

/// A health and, unless it is `Healthy`, its cause.
#[derive(Debug)]
pub(crate) struct Assessment {
    pub health: Health,
    pub message: String,
}

impl Assessment {
    pub(super) const HEALTHY: Self = Self { health: Health::Healthy, message: String::new() };

    pub(super) fn progressing(message: impl Into<String>) -> Self {
        Self { health: Health::Progressing, message: message.into() }
    }

    pub(super) fn failed(message: impl Into<String>) -> Self {
        Self { health: Health::Failed, message: message.into() }
    }

    pub(super) fn not_judged(message: impl Into<String>) -> Self {
        Self { health: Health::NotJudged, message: message.into() }
    }

    /// Turns `Progressing` into `NotJudged`, for a copy that a person or a queue has stopped. Waiting for it would only
    /// run into a deadline.
    pub(super) fn excused(self, cause: &str) -> Self {
        if self.health == Health::Progressing { Self::not_judged(format!("{cause}: {}", self.message)) } else { self }
    }
}
