//! `federation approve`

use anyhow::{Result, bail};
use federation_plan::guard::{Action, ApprovalAnswer};
use federation_runtime::config::{flags::Switch, kubeconfig::Kubeconfig};

use crate::{
    args::global::Global,
    client::{Report, ReportOptions},
    fleet::{
        holds::{self, HeldCopy, HoldGroup, approvals::StoredApprovals},
        host::Host,
    },
    operations::approvals,
};

#[derive(clap::Args)]
pub struct Options {
    /// The holds, as `federation holds` lists them
    #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<String>,
    /// Answer every hold that there is now
    #[arg(long)]
    all: bool,
    /// Leave the copies in the members, and let go of them
    #[arg(long, switch = false)]
    keep: bool,
    #[command(flatten)]
    report: ReportOptions,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let report = Report::new(&options.report);
    let host = Host::open(&Kubeconfig::load(global.kubeconfig.as_deref())?, global, &report).await?;
    let stored = StoredApprovals::read(&host).await?;
    let found = holds::read(&host, &stored.approvals()).await?;
    let all = holds::group_holds(found.waiting);
    let mut chosen = if options.all { all.clone() } else { holds::choose(&all, &options.ids)? };

    let answer = if options.keep { ApprovalAnswer::Keep } else { ApprovalAnswer::Proceed };
    for group in chosen.extract_if(.., |group| objection(group, answer).is_some()) {
        let refusal = format!("{}: {}", group.headline(), objection(&group, answer).unwrap_or_default());
        if !options.all {
            bail!("nothing was approved, because of {refusal}");
        }
        report.note(format!("skipping {refusal}"));
    }
    let mut copies: Vec<&HeldCopy> = chosen.iter().flat_map(|group| &group.copies).collect();
    let verb = if options.keep { "keeping" } else { "approving" };
    chosen.iter().for_each(|group| report.note(format!("{verb} {}", group.headline())));
    if options.keep {
        for namespace in namespaces_around(&copies, &all) {
            report.note(format!(
                "keeping Namespace {} in {} too, since they are in it",
                namespace.name, namespace.member
            ));
            copies.push(namespace);
        }
    }

    approvals::store(&host, answer, &copies.iter().map(|copy| &*copy.approval_key).collect::<Vec<_>>()).await?;
    approvals::prune(&host, &stored, &found.open_keys).await?;
    report.finish(&match (copies.len(), answer) {
        (0, _) => "Nothing was approved.".into(),
        (count, ApprovalAnswer::Proceed) => format!("The manager goes ahead with {}.", count_of(count)),
        (count, ApprovalAnswer::Keep) => {
            format!("The manager lets go of {}, and deletes none of them.", count_of(count))
        }
    })
}

fn count_of(copies: usize) -> String {
    format!("{copies} {}", if copies == 1 { "copy" } else { "copies" })
}

fn objection(group: &HoldGroup, answer: ApprovalAnswer) -> Option<&'static str> {
    match answer {
        ApprovalAnswer::Keep if group.action != Action::Remove.as_str() => Some(
            "the copy is still placed there, and stays as it is while it is held. To keep it for good, edit the \
             federated object to match it",
        ),
        ApprovalAnswer::Proceed if group.answer == Some(ApprovalAnswer::Keep.key()) => {
            Some("it has been answered with --keep")
        }
        _ => None,
    }
}

/// The held Namespaces that contain some of the `kept` copies, and are not kept themselves.
fn namespaces_around<'a>(kept: &[&HeldCopy], all: &'a [HoldGroup]) -> Vec<&'a HeldCopy> {
    let held = all.iter().flat_map(|group| &group.copies);
    let namespaces = held.filter(|copy| copy.is_namespace && copy.action == Action::Remove);
    let needs_keeping = |namespace: &&HeldCopy| {
        let mut there = kept
            .iter()
            .filter(|copy| copy.member == namespace.member && copy.own_namespace() == namespace.own_namespace())
            .peekable();
        there.peek().is_some() && there.all(|copy| !copy.is_namespace)
    };
    namespaces.filter(needs_keeping).collect()
}
