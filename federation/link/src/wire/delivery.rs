//! Orders for copies, and what has become of them.

use bytes::Bytes;

/// Starts delivering one type.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Open {
    #[prost(uint32, tag = "1")]
    pub channel: u32,
    #[prost(message, optional, tag = "2")]
    pub spec: Option<Spec>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Spec {
    #[prost(string, tag = "1")]
    pub group: String,
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(string, tag = "4")]
    pub plural: String,
    #[prost(string, optional, tag = "5")]
    pub namespace: Option<String>,
    #[prost(string, tag = "6")]
    pub federation_id: String,
    /// Adopt without a check of the values. An agent that cannot check them knows no other adoption, so it adopts only
    /// where nothing can be lost unasked.
    #[prost(bool, tag = "7")]
    pub adopt_unchecked: bool,
    #[prost(bool, tag = "8")]
    pub host_namespaces: bool,
    #[prost(bool, tag = "9")]
    pub marked_only: bool,
    #[prost(bool, tag = "10")]
    pub collects_status: bool,
    #[prost(bool, tag = "11")]
    pub observes_only: bool,
    /// Absent from what an earlier release stored, whose `adopt_unchecked` stands for adoption with the check.
    #[prost(message, optional, tag = "12")]
    pub adoption: Option<Adoption>,
    /// The JSON of the FederatedTypeConfig's `spec.health`.
    #[prost(string, optional, tag = "20")]
    pub health: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Adoption {
    #[prost(bool, tag = "1")]
    pub adopt: bool,
    #[prost(bool, tag = "2")]
    pub overwrite: bool,
}

/// Replaces the standing order for a copy. Without a `wish` that the agent knows, the copy is left alone.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Order {
    #[prost(uint32, tag = "1")]
    pub channel: u32,
    #[prost(string, tag = "2")]
    pub key: String,
    /// New with each change, so that no answer to an earlier order counts for this one.
    #[prost(uint64, tag = "3")]
    pub serial: u64,
    /// The fingerprint of the last [`Sighting`] that the manager has.
    #[prost(fixed64, tag = "4")]
    pub seen: u64,
    #[prost(bool, tag = "5")]
    pub fresh: bool,
    #[prost(string, tag = "6")]
    pub source_uid: String,
    #[prost(int64, tag = "7")]
    pub source_generation: i64,
    #[prost(message, optional, tag = "8")]
    pub terms: Option<Terms>,
    /// The gate's word. It holds for this stream only, and is never stored.
    #[prost(message, optional, tag = "9")]
    pub permit: Option<Permit>,
    #[prost(oneof = "Wish", tags = "10, 11, 12")]
    pub wish: Option<Wish>,
    /// The unknown fields that a new copy may be written without.
    #[prost(string, repeated, tag = "13")]
    pub ignored_fields: Vec<String>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
#[prost(skip_debug)]
pub enum Wish {
    #[prost(message, tag = "10")]
    Hold(Hold),
    /// Whether the ledger accounts for the copy.
    #[prost(bool, tag = "11")]
    Vacate(bool),
    #[prost(message, tag = "12")]
    Disown(()),
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Hold {
    #[prost(string, tag = "1")]
    pub digest: String,
    /// Left out where the agent probably has it. If not, it answers with a [`Want`].
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub json: Option<Bytes>,
    #[prost(string, tag = "3")]
    pub version: String,
    #[prost(string, repeated, tag = "4")]
    pub retained: Vec<String>,
    #[prost(bool, tag = "5")]
    pub ran: bool,
    #[prost(bool, tag = "6")]
    pub namesake: bool,
    /// Only in what the agent stores: the manifest runs once, and the agent has seen its run succeed.
    #[prost(bool, tag = "7")]
    pub succeeded: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Terms {
    #[prost(bool, tag = "1")]
    pub paused: bool,
    #[prost(bool, tag = "2")]
    pub paused_on_cluster: bool,
    /// Set only for a kind that holds no volume, since an agent that knows no other field replaces without looking.
    #[prost(bool, tag = "3")]
    pub recreate_unchecked: bool,
    #[prost(bool, tag = "4")]
    pub undo_hand_edits: bool,
    #[prost(bool, tag = "5")]
    pub overrules_newer: bool,
    #[prost(bool, tag = "6")]
    pub recreate_if_immutable: bool,
    #[prost(bool, tag = "7")]
    pub overwrite: bool,
    #[prost(bool, tag = "8")]
    pub orphans_dependents: bool,
    /// The causes of the holds that have been approved.
    #[prost(string, repeated, tag = "9")]
    pub approved: Vec<String>,
    /// `paused` is set only to stop an agent that does not know this field, and would overwrite ignored fields.
    #[prost(bool, tag = "10")]
    pub paused_for_ignored_fields: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Permit {
    #[prost(oneof = "Removal", tags = "1, 2")]
    pub removal: Option<Removal>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Removal {
    /// The JSON of Kubernetes's `DeleteOptions`.
    #[prost(string, tag = "1")]
    Delete(String),
    #[prost(message, tag = "2")]
    Release(()),
}

/// Asks for the order again, with its manifest.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Want {
    #[prost(uint32, tag = "1")]
    pub channel: u32,
    #[prost(string, tag = "2")]
    pub key: String,
}

/// All that the agent knows of one copy.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Sighting {
    #[prost(uint32, tag = "1")]
    pub channel: u32,
    #[prost(string, tag = "2")]
    pub key: String,
    /// Of the order that `progress` and `problem` are about.
    #[prost(uint64, tag = "3")]
    pub serial: u64,
    #[prost(enumeration = "Progress", tag = "4")]
    pub progress: i32,
    #[prost(message, optional, tag = "5")]
    pub problem: Option<Problem>,
    #[prost(bool, tag = "6")]
    pub holds_copy: bool,
    #[prost(message, optional, tag = "7")]
    pub observed: Option<Observed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Progress {
    Pending = 0,
    InSync = 1,
    Spent = 2,
    Gone = 3,
    AwaitingPermit = 4,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Problem {
    #[prost(string, tag = "1")]
    pub reason: String,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(bool, tag = "3")]
    pub stalled: bool,
    /// The causes of a hold.
    #[prost(string, repeated, tag = "4")]
    pub held_for: Vec<String>,
    // Tag 5 is reserved: older agents send a flag there.
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Observed {
    #[prost(string, optional, tag = "1")]
    pub health: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub message: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub status: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub ran: Option<String>,
    #[prost(message, optional, tag = "5")]
    pub repair: Option<Repair>,
    #[prost(string, repeated, tag = "6")]
    pub ignored_fields: Vec<String>,
    #[prost(bool, optional, tag = "7")]
    pub has_replicas: Option<bool>,
    /// The agent follows [`Spec::health`], and knows the conditions and generations of custom kinds.
    #[prost(bool, tag = "20")]
    pub knows_type_health: bool,
    #[prost(bool, tag = "21")]
    pub may_lag: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Repair {
    /// Unix time.
    #[prost(int64, tag = "1")]
    pub at: i64,
    #[prost(string, optional, tag = "2")]
    pub by: Option<String>,
    #[prost(bool, tag = "3")]
    pub deleted: bool,
}

/// What an agent keeps of one type: orders to hold, each with its manifest.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Remembered {
    #[prost(message, optional, tag = "1")]
    pub spec: Option<Spec>,
    #[prost(message, repeated, tag = "2")]
    pub orders: Vec<Order>,
}
