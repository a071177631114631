//! The sync controller.

mod adoption;
mod annotations;
mod awkward;
mod collected;
mod costs;
mod deletion;
mod drift;
mod faults;
mod fields;
mod namespaces;
mod placement;
mod status;
