//! What a check has found, and what to do about it.

use anyhow::Result;
use serde::Serialize;

use crate::{
    client::is_transient,
    terminal::{
        program::with_own_name,
        screen::{Cell, Style, table},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) enum Severity {
    Ok,
    /// The check could not be made.
    Skipped,
    Warning,
    Failure,
}

#[derive(Clone, Serialize)]
pub(super) struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

impl Finding {
    pub fn failure(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { check: "", severity: Severity::Failure, message: message.into(), remedy: Some(remedy.into()) }
    }

    pub fn warning(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::failure(message, remedy) }
    }

    pub fn skipped(message: impl Into<String>) -> Self {
        Self { check: "", severity: Severity::Skipped, message: message.into(), remedy: None }
    }

    /// The finding for a check that has failed with an error. A host that does not answer is a failure, whereas a lack
    /// of rights or of facts only skips the check.
    pub fn of_error(error: &anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let (cause, remedy) = text.split_once('\n').map_or((&*text, None), |(cause, remedy)| (cause, Some(remedy)));
        match is_transient(error) {
            true => Self::failure(cause, remedy.unwrap_or("check the host's API server, and run this again")),
            false => Self { remedy: remedy.map(Into::into), ..Self::skipped(cause) },
        }
    }
}

/// Names the check in its findings. A check that has found nothing gets the finding `all_well`, and one that has failed
/// gets its error.
pub(super) fn findings_of(check: &'static str, outcome: Result<Vec<Finding>>, all_well: &str) -> Vec<Finding> {
    let findings = match outcome {
        Ok(none) if none.is_empty() => vec![Finding { severity: Severity::Ok, ..Finding::skipped(all_well) }],
        Ok(findings) => findings,
        Err(error) => vec![Finding::of_error(&error)],
    };
    findings.into_iter().map(|finding| Finding { check, ..finding }).collect()
}

pub(super) fn lines(findings: &[Finding]) -> Vec<String> {
    table(findings.iter().flat_map(|Finding { check, severity, message, remedy }| {
        let (word, style) = match severity {
            Severity::Ok => ("ok", Style::Good),
            Severity::Skipped => ("skipped", Style::Plain),
            Severity::Warning => ("WARNING", Style::Warning),
            Severity::Failure => ("FAILURE", Style::Bad),
        };
        let remedy =
            remedy.as_ref().map(|remedy| ["".into(), "".into(), format!("Remedy: {}", with_own_name(remedy)).into()]);
        [[Cell(word.into(), style), (*check).into(), with_own_name(message).into()]].into_iter().chain(remedy)
    }))
}
