//! Bounded questions to a member, and their answers.

use super::{Order, Spec};

/// The text of [`Answer::Failed`] with which an agent answers a question of a later release. It is protocol.
pub const UNKNOWN_QUESTION: &str = "the agent does not know this question; upgrade it";

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Question {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(uint32, tag = "2")]
    pub deadline_millis: u32,
    #[prost(oneof = "Subject", tags = "3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 20")]
    pub subject: Option<Subject>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
#[prost(skip_debug)]
pub enum Subject {
    #[prost(message, tag = "3")]
    Probe(()),
    #[prost(message, tag = "4")]
    Topology(()),
    #[prost(message, tag = "5")]
    Object(Reference),
    #[prost(message, tag = "6")]
    Scale(Reference),
    #[prost(message, tag = "7")]
    Pods(PodSelector),
    #[prost(message, tag = "8")]
    FailingApis(()),
    #[prost(message, tag = "9")]
    NamespaceOccupants(Occupied),
    /// The name of the CRD.
    #[prost(string, tag = "10")]
    DefinitionOccupants(String),
    /// The name of the namespace.
    #[prost(string, tag = "11")]
    Leftovers(String),
    #[prost(message, tag = "12")]
    Upgrade(Upgrade),
    #[prost(message, boxed, tag = "13")]
    Rehearse(Box<Rehearsal>),
    #[prost(message, tag = "14")]
    Copies(Spec),
    #[prost(message, tag = "15")]
    OwnObjects(Occupied),
    #[prost(message, tag = "16")]
    DependentClaims(Owner),
    #[prost(message, tag = "17")]
    OtherLeftovers(OtherLeftovers),
    #[prost(message, tag = "20")]
    UncheckedCopies(Spec),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct OtherLeftovers {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, repeated, tag = "2")]
    pub judged: Vec<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Owner {
    #[prost(string, tag = "1")]
    pub group: String,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub key: String,
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Rehearsal {
    #[prost(message, optional, tag = "1")]
    pub spec: Option<Spec>,
    /// With its manifest.
    #[prost(message, optional, tag = "2")]
    pub order: Option<Order>,
}

/// A question from a command, which the manager passes on to this member's agent.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Inquiry {
    #[prost(string, tag = "1")]
    pub member: String,
    #[prost(message, optional, tag = "2")]
    pub question: Option<Question>,
}

/// Has the agent set the image of its own Deployment. The answer is `Upgraded`, or `Absent` where there is none.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Upgrade {
    /// The UID of the RolloutPolicy that asks.
    #[prost(string, tag = "1")]
    pub policy: String,
    /// Absent for the one that it had before that policy.
    #[prost(string, optional, tag = "2")]
    pub image: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Occupied {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub federation_id: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Reference {
    #[prost(string, tag = "1")]
    pub group: String,
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(string, tag = "3")]
    pub plural: String,
    #[prost(string, tag = "4")]
    pub key: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PodSelector {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(string, tag = "2")]
    pub selector: String,
}

#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub struct Reply {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    #[prost(oneof = "Answer", tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12")]
    pub answer: Option<Answer>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
#[prost(skip_debug)]
pub enum Answer {
    #[prost(string, tag = "2")]
    Failed(String),
    /// The member's Kubernetes version.
    #[prost(string, tag = "3")]
    Healthy(String),
    #[prost(message, tag = "4")]
    Unhealthy(()),
    #[prost(message, tag = "5")]
    Topology(Topology),
    #[prost(message, tag = "6")]
    Absent(()),
    /// JSON.
    #[prost(string, tag = "7")]
    Object(String),
    #[prost(message, tag = "8")]
    Scale(Scale),
    #[prost(message, tag = "9")]
    Pods(Pods),
    #[prost(message, tag = "10")]
    FailingApis(Names),
    #[prost(message, tag = "11")]
    Occupants(Names),
    /// Whether the agent that answers was started from the Deployment as it is now.
    #[prost(bool, tag = "12")]
    Upgraded(bool),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Topology {
    #[prost(string, repeated, tag = "1")]
    pub zones: Vec<String>,
    #[prost(string, optional, tag = "2")]
    pub region: Option<String>,
    #[prost(uint32, tag = "3")]
    pub nodes: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Scale {
    #[prost(uint32, tag = "1")]
    pub replicas: u32,
    #[prost(string, optional, tag = "2")]
    pub selector: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Pods {
    #[prost(uint32, tag = "1")]
    pub ready: u32,
    #[prost(uint32, tag = "2")]
    pub not_ready: u32,
    /// Unix time, for each Pod that fits no node.
    #[prost(int64, repeated, tag = "3")]
    pub unschedulable_since: Vec<i64>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Names {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}
