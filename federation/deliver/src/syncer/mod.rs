//! The [`Syncer`] of one type in one member. The modules after this one each add their steps to it.

mod failure;
pub(crate) mod log;
mod requests;
mod state;

pub(crate) use self::{
    failure::{Failure, not_served},
    requests::LiveObject,
    state::{Arrival, Syncer},
};
