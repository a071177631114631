//! The sync controller. These tests can run twice: `fixtures` says whether with push members or with pull members.

mod adoption;
mod annotations;
mod awkward;
mod collected;
mod costs;
mod deletion;
mod drift;
mod equality;
mod faults;
mod fields;
mod forecasts;
mod guard;
mod holds;
mod ignored_fields;
mod long_list;
mod namespaces;
mod outages;
mod placement;
mod proportion;
mod replacement;
mod secrecy;
mod slips;
mod status;
mod unknown_fields;
mod webhooks;

use super::fixtures;
