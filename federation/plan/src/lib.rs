//! Pure decisions: placement, rendering, per-kind rules, drift, removal and status. No I/O and no clock.

pub mod admission;
pub mod ambient;
mod conditions;
mod copy;
pub mod credentials;
pub mod deletion;
pub mod enrolment;
mod field_paths;
pub mod flaws;
#[cfg(test)]
mod fuzz;
pub mod gate;
pub mod guard;
mod ignored;
pub mod index;
pub mod inherited;
mod kinds;
pub mod ledger;
pub mod limits;
mod manifest;
pub mod nearest;
mod observed;
mod options;
mod overrides;
pub mod ownership;
mod patch;
mod placement;
pub mod planner;
pub mod pointer;
mod problem;
mod readiness;
mod render;
pub mod replacement;
pub mod replicas;
pub mod resource_sync;
pub mod rollout;
mod selector;
pub mod shown;
mod slip;
pub mod status;
pub mod step;
pub mod termination;
#[cfg(test)]
mod testing;

pub use conditions::ReadyCondition;
pub use copy::{CopyRecord, Label, Origin, SourceMark, Uid};
pub use kinds::{Health, Target};
pub use manifest::{Digest, Manifest, Preconditions, apply_body};
pub use observed::{Contents, Observed, Repair, VolumeBinding};
pub use options::{ORPHAN_FINALIZER, Options};
pub use overrides::value_for;
pub use placement::{
    Cluster, NamespaceLabels, NamespacePlacement, NamespaceSelector, Placed, Selection, decode_spec, place,
};
pub use problem::{Problem, Reason, without_remedy};
pub use readiness::{ProbeSchedule, Readiness};
pub use render::Renderer;
pub use selector::{Selector, without_copies};
pub use slip::Slip;
