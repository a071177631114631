//! What to tell the author of an object before it is stored: what cannot work, and what may be a mistake.
//!
//! The checks are the controllers' own. Their messages name paths and never values.

mod federated;
mod registration;
mod review;
mod rollout;
mod scheduling;
#[cfg(test)]
mod tests;

pub use self::{
    federated::{AdmissionContext, review_federated},
    registration::{Registration, review_registration},
    review::Review,
    rollout::review_policy,
    scheduling::review_preference,
};
