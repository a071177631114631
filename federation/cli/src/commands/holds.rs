//! `federation holds`

use anyhow::Result;
use federation_plan::guard::Action;
use federation_runtime::config::kubeconfig::Kubeconfig;
use serde_json::json;

use crate::{
    args::global::Global,
    client::{Report, if_allowed},
    fleet::{
        holds::{self, HoldGroup, approvals::StoredApprovals},
        host::Host,
        leader::Leader,
    },
    terminal::{
        output::{self, Format},
        program,
    },
};

const COPIES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// Show only these holds, with all their copies
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Print the holds in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let host = Host::open(&Kubeconfig::load(global.kubeconfig.as_deref())?, global, &Report::default()).await?;
    let approvals = StoredApprovals::read(&host).await?.approvals();
    let all = holds::group_holds(holds::read(&host, &approvals).await?.waiting);
    let (shown, copies_shown) = match options.ids.as_slice() {
        [] => (all, COPIES_SHOWN),
        ids => (holds::choose(&all, ids)?, usize::MAX),
    };
    // Holds are read from statuses, so those of a stopped manager may have ended, and new ones are missing.
    if let Some(caveat) = Leader::caveat(if_allowed(Leader::read(&host.client, &host.namespace).await)?) {
        output::note(format_args!("warning: {caveat}"));
    }
    if let Some(format) = options.output {
        return format.print(&json!({"holds": shown}));
    }
    for group in &shown {
        output::print(describe(group, copies_shown))?;
    }
    output::note(if shown.is_empty() { "Nothing is held." } else { "A hold ends by itself when its cause is undone." });
    Ok(())
}

fn describe(group: &HoldGroup, copies_shown: usize) -> String {
    let mut lines = vec![group.headline(), format!("  {}", group.message)];
    lines.extend(group.answer.map(|answer| format!("  answered with {answer:?}; the manager has yet to act")));
    if group.copies.len() > 1 {
        lines.extend(group.copies.iter().take(copies_shown).map(|copy| format!("  - {copy}")));
    }
    if let more @ 1.. = group.copies.len().saturating_sub(copies_shown) {
        lines.push(format!("  - and {more} more, which `federation holds {}` lists", group.id));
    }
    lines.push(format!("  To go ahead:        {} approve {}", program::command(), group.id));
    let editor_command = group.copies.iter().find_map(|copy| copy.editor_command.as_ref());
    lines.extend(editor_command.map(|command| format!("  Or, as its editor:  {command}")));
    if group.action == Action::Remove.as_str() {
        lines.push(format!("  To keep, unmanaged: {} approve {} --keep", program::command(), group.id));
    }
    lines.join("\n")
}
