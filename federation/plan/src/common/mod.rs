//! The vocabulary that every other module uses: problems and their reasons, digests, selectors and message text.

mod cause;
mod conditions;
mod digest;
mod problem;
mod selector;
mod text;

pub use self::{
    cause::{Cause, Causes},
    conditions::ReadyCondition,
    digest::Digest,
    problem::{Problem, Reason, without_remedy},
    selector::{InvalidSelector, Selector, without_copies},
    text::{did_you_mean, nearest, shorten},
};
pub(crate) use self::{
    conditions::Conditions,
    digest::fingerprint,
    selector::is_label_key,
    text::{LIST_BYTES, list, some_of},
};
