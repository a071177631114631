//! What `status` shows, in the form that `--output` prints.

use serde::Serialize;

use crate::fleet::{
    holds::HoldGroup,
    rows::{MemberRow, ObjectRow, PreferenceRow, RolloutRow},
};

#[derive(Serialize)]
pub struct Shown<'a> {
    pub members: Vec<&'a MemberRow>,
    pub objects: Vec<&'a ObjectRow>,
    pub rollouts: Vec<&'a RolloutRow>,
    pub preferences: Vec<&'a PreferenceRow>,
    pub holds: Vec<HoldGroup>,
    /// Whether some objects may be missing. A note says why.
    pub partial: bool,
    /// Whether no manager keeps the statuses current.
    pub stale: bool,
    pub notes: Vec<&'a str>,
}
