//! Pure decisions: placement, rendering, per-kind rules, drift, removal and status. No I/O and no clock.

pub mod admission;
pub mod ambient;
mod conditions;
mod copy;
pub mod credentials;
pub mod enrolment;
pub mod flaws;
#[cfg(test)]
mod fuzz;
pub mod gate;
mod grounds;
pub mod guard;
mod kinds;
pub mod ledger;
pub mod limits;
mod manifest;
mod observed;
mod overrides;
pub mod ownership;
mod patch;
mod placement;
mod pointer;
mod problem;
mod readiness;
mod render;
pub mod replicas;
pub mod resource_sync;
pub mod rollout;
mod selector;
pub mod shown;
pub mod status;
pub mod step;
#[cfg(test)]
mod testing;

pub use conditions::Verdict;
pub use copy::{CopyRecord, Label, Origin, Source, Uid};
pub use grounds::grounds;
pub use kinds::{Health, Target};
pub use manifest::{Digest, Manifest, Preconditions, apply_body};
pub use observed::{Contents, Observed, Repair};
pub use overrides::value_for;
pub use placement::{Admits, Member, NamespaceGate, NamespaceLabels, Placed, Selection, decode_spec, place};
pub use problem::{Problem, Reason};
pub use readiness::{Cadence, Readiness};
pub use render::Renderer;
pub use selector::{Selector, without_copies};
