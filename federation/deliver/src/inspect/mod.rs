//! Read-only questions to a member, which answer a [`Query`](crate::Query) or precede a deletion.

mod discovery;
mod objects;
mod occupants;
mod volumes;

pub(crate) use self::{
    discovery::failing_apis,
    objects::{list_copies, list_pods, read_object, read_scale},
    occupants::{definition_occupants, kept_copies, namespace_occupants, own_objects},
    volumes::{claims_of, dependent_claims},
};
