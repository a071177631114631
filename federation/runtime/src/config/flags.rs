//! Flag values in the notation of Kubernetes's own programs.

use std::{fmt, ops::Deref, str::FromStr, time::Duration};

use serde::{Serialize, Serializer};

/// For `#[arg(long, switch = DEFAULT)]`: a switch that also takes `=true` and `=false`, as Go's do.
pub trait Switch {
    fn switch(self, default: bool) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self, default: bool) -> Self {
        let flag = self.action(clap::ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
        flag.default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
            .hide_default_value(!default)
    }
}

/// A duration in Go's notation that is not negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl Period {
    /// A value parser for flags that make no sense at zero.
    pub fn positive(text: &str) -> Result<Self, &'static str> {
        Some(text.parse::<Self>()?).filter(|period| !period.is_zero()).ok_or("give a duration above zero")
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Go's own limit, which also keeps sums with the present time from overflowing.
        let longest = Duration::from_nanos(i64::MAX.unsigned_abs());
        // kube takes an empty text for zero, which would let an unset variable switch something off.
        let has_number = text.contains(|letter: char| letter.is_ascii_digit());
        let parsed = text.parse::<kube::core::Duration>().ok().filter(|parsed| has_number && !parsed.is_negative());
        parsed
            .map(Duration::from)
            .filter(|parsed| *parsed <= longest)
            .map(Self)
            .ok_or("give a duration such as 500ms, 30s or 1h30m")
    }
}

impl Deref for Period {
    type Target = Duration;

    fn deref(&self) -> &Duration {
        &self.0
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        kube::core::Duration::from(self.0).fmt(formatter)
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
