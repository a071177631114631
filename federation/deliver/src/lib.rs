//! Keeps the copies in one member as the host wants them. The manager runs this for a push member, and the agent for a
//! pull member. Each decision comes from `federation-plan`; this crate makes the requests.
//!
//! ```text
//! TypeSync::set_desired --+                                  +--> apply:  create, update
//!                         +--> cache --> queue --> reconcile-+
//! watch of the member ----+      |                           +--> remove: delete, orphan
//! TypeSync::status <-------------+
//! ```
//!
//! A copy is deleted only in `remove`, and only with a permit that [`federation_plan::prune::review_removal`] has
//! issued and the caller has passed to [`TypeSync::permit`].
//!
//! Each module imports only from those above it.
//!
//! | Module | Subject |
//! |---|---|
//! | `interface` | The traits [`MemberClient`] and [`TypeSync`], and the data that crosses them |
//! | `quirks` | Every decision that rests on the wording of an API server's error |
//! | `size_budget` | How many large copies are written at one time |
//! | `large_copies` | The queue in which large copies wait, apart from the small ones |
//! | `metrics` | The duration of writes |
//! | `connection` | Settings, credentials, probes and token renewal |
//! | `cache` | The desired and observed state of each copy, and its retries |
//! | `inspect` | Read-only questions, such as what is in a Namespace |
//! | `syncer` | The state and the requests that all steps share |
//! | `apply` | Creating and updating a copy |
//! | `remove` | Deleting and orphaning a copy |
//! | `dry_run` | What a desired state would do, for `federation diff` |
//! | `reconcile` | The loop that takes one copy through its steps |
//! | `watch` | The tasks that keep the cache current |
//! | `push` | [`PushMember`], which puts all of these together |

mod apply;
mod cache;
mod connection;
mod dry_run;
mod inspect;
mod interface;
mod large_copies;
mod metrics;
mod push;
mod quirks;
mod reconcile;
mod remove;
mod size_budget;
mod syncer;
mod watch;

pub use self::{
    connection::{Connection, Credentials, Joined, Probe, ProbeError, RenewalError, SettingsError, Topology},
    interface::{
        Answer, DryRunResult, Effect, ExtraFields, MAX_PODS, MemberClient, Notice, Notify, Query, SyncStatus, TypeSync,
        TypeSyncSpec,
    },
    metrics::KUBEFED_BUCKETS,
    push::PushMember,
};
