//! The one client through which every command calls an API server.
//!
//! [`Client`] wraps the runtime's `Api`, which the controllers use too. It adds what a command needs: a retry while the
//! server is throttling, errors that name a remedy, a [`Report`] of each write, and `--dry-run`.

mod access;
mod connection;
pub mod discovery;
mod error;
mod object;
mod planned_write;
mod poll;
mod read;
mod report;
mod version;
mod write;

pub use self::{
    connection::Client,
    error::{if_allowed, is_missing, is_transient, status_code},
    object::{NewObject, ObjectRef, PartialObject, RawObject, resource_of},
    planned_write::{Operation, PlannedWrite},
    poll::wait_for,
    read::{ListFilter, ListItem},
    report::{Action, DryRun, Report, ReportOptions},
    write::Deletion,
};
