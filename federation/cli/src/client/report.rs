//! The report of what a command did, object by object, and the flags `--dry-run` and `--output` that control it.

use std::{fmt::Display, sync::Arc};

use anyhow::Result;
use federation_runtime::config::flags::Switch;
use parking_lot::Mutex;
use serde::Serialize;

use super::object::ObjectRef;
use crate::terminal::output::{self, Format};

#[derive(clap::Args, Clone, Copy)]
pub struct DryRun {
    /// Read the clusters and say what would change, but change nothing
    #[arg(long, switch = false)]
    dry_run: bool,
}

/// The flags of commands that change clusters.
#[derive(clap::Args)]
pub struct ReportOptions {
    #[command(flatten)]
    dry_run: DryRun,
    /// Print the changes to standard output in this format
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

/// What a write has done to an object, in kubectl's words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Created,
    Configured,
    Unchanged,
    Deleted,
}

#[derive(Serialize)]
struct Change {
    context: String,
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    action: &'static str,
}

/// Shows each step as it happens, and keeps the steps for `--output`. Clones share the steps.
///
/// The default report shows nothing, and is for commands that only read.
#[derive(Clone, Default)]
pub struct Report {
    dry_run: bool,
    shows_steps: bool,
    format: Option<Format>,
    steps: Arc<Mutex<Steps>>,
}

#[derive(Default)]
struct Steps {
    changes: Vec<Change>,
    notes: Vec<String>,
}

/// What `--output` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Printed<'a> {
    dry_run: bool,
    changes: &'a [Change],
    notes: &'a [String],
}

impl Report {
    pub fn new(options: &ReportOptions) -> Self {
        let ReportOptions { dry_run: DryRun { dry_run }, output } = *options;
        Self { dry_run, format: output, shows_steps: output.is_none(), ..Self::default() }
    }

    /// A report for a command whose `--output` prints manifests in place of changes. The steps still go to standard
    /// error.
    pub fn beside_manifests(options: &ReportOptions) -> Self {
        Self { dry_run: options.dry_run.dry_run, shows_steps: true, ..Self::default() }
    }

    /// A report that lists no changes, for the commands that print their steps in KubeFed's words with [`Self::say`].
    pub fn unlisted(DryRun { dry_run }: DryRun) -> Self {
        Self { dry_run, ..Self::default() }
    }

    /// Prints a step to standard output.
    pub fn say(&self, step: impl Display) -> Result<()> {
        output::print(format_args!("{step}{}", self.dry_run_suffix()))
    }

    /// The suffix of each step in a dry run, and otherwise nothing.
    pub fn dry_run_suffix(&self) -> &'static str {
        if self.dry_run { " (dry run)" } else { "" }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub fn record(&self, context: &str, object: &ObjectRef, action: Action) {
        let action = match action {
            Action::Created => "created",
            Action::Configured => "configured",
            Action::Unchanged => "unchanged",
            Action::Deleted => "deleted",
        };
        if self.shows_steps {
            output::note(format_args!("{context}: {object} {action}{}", self.dry_run_suffix()));
        }
        self.steps.lock().changes.push(Change {
            context: context.to_owned(),
            kind: object.kind.clone(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            action,
        });
    }

    /// Says what was left undone, or is being waited for, and why.
    pub fn note(&self, text: String) {
        if self.shows_steps {
            output::note(&text);
        }
        self.steps.lock().notes.push(text);
    }

    /// Prints the report in the format of `--output` or, without one, the summary.
    pub fn finish(&self, summary: &str) -> Result<()> {
        match self.format {
            Some(format) => {
                let Steps { changes, notes } = &*self.steps.lock();
                return format.print(&Printed { dry_run: self.dry_run, changes, notes });
            }
            None if self.dry_run => output::note("This was a dry run: nothing was changed."),
            None => output::note(summary),
        }
        Ok(())
    }
}
