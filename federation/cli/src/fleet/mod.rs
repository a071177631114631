//! Reads of the host and the members. Nothing in here stores anything in a cluster.
//!
//! | Modules | Job |
//! |---|---|
//! | [`host`], [`installation`], [`types`], [`lookup`] | The installation, its settings and its types |
//! | [`overview`], [`rows`], [`live`], [`holds`], [`conditions`] | What the statuses on the host say |
//! | [`leader`], [`lease`] | Whether a manager keeps those statuses current |
//! | [`snapshot`], [`explanation`] | The host's objects, planned by `federation_plan` as the controllers would |
//! | [`connection`], [`copies`] | Queries to members |
//! | [`diff`] | A plan compared with the members |

pub mod conditions;
pub mod connection;
pub mod copies;
pub mod diff;
pub mod explanation;
pub mod holds;
pub mod host;
pub mod installation;
pub mod leader;
pub mod lease;
pub mod live;
pub mod lookup;
pub mod overview;
pub mod rows;
pub mod snapshot;
pub mod types;
