//! `federation status`

mod check;
mod shown;
mod text;

use std::time::Duration;

use anyhow::Result;
use federation_runtime::{Key, config::flags::Switch};
use tokio::time::{Instant, sleep, timeout};

use self::{shown::Shown, text::Length};
use crate::{
    args::{global::Global, names::dns_label},
    client::{Report, if_allowed},
    fleet::{
        host,
        installation::Installation,
        leader::Leader,
        live::Live,
        lookup::{TypeAndName, no_such_object},
        overview::{Overview, Selection},
    },
    terminal::{
        output::{self, Format},
        program::with_own_name,
        screen,
    },
};

/// The least time between two redraws. Changes within it are shown together.
const REDRAW_PAUSE: Duration = Duration::from_millis(500);
/// How often the Lease is read. No watch event says that a Lease has expired.
const LEADER_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Only this type, by any of its names: deployments, federateddeployment, fdeploy
    #[arg(value_name = "TYPE")]
    type_name: Option<String>,
    /// Only the objects of this name
    name: Option<String>,
    /// Only this namespace [default: all]
    #[arg(short, long, value_parser = dns_label)]
    namespace: Option<String>,
    /// List every object that is well, and not only the first twenty
    #[arg(long, short = 'A', switch = false)]
    all: bool,
    /// Show it again at each change, until Ctrl-C
    #[arg(short, long, switch = false)]
    watch: bool,
    /// Exit with 1 unless everything shown is well
    #[arg(long, switch = false, conflicts_with = "watch")]
    check: bool,
    /// Print everything in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(mut options: Options, global: &Global) -> Result<()> {
    if let Some(first) = options.type_name.take() {
        let TypeAndName { type_name, name } = TypeAndName::of(&first, options.name.as_deref());
        (options.type_name, options.name) = (Some(type_name.into()), name.map(Into::into));
    }
    let host = host::connect(global, &Report::default()).await?;
    let installation = Installation::read(&host, global.system_namespace()).await?;
    let only = match &options.type_name {
        Some(name) => Some(installation.find_type(name).await?),
        None => None,
    };
    let context_namespace = host.default_namespace().into();
    let read_leader = async || if_allowed(Leader::read(&host, global.system_namespace()).await);
    let (mut leader, mut leader_read_at) = (read_leader().await?, Instant::now());
    let live = Live::start(
        installation,
        Selection { namespace: options.namespace.clone(), only: only.clone(), context_namespace },
    )
    .await?;
    let mut view = live.view.subscribe();
    if let Some((type_, name)) = only.zip(options.name.as_ref()) {
        let overview = &view.borrow().overview;
        if overview.rows().all(|row| row.name != *name) {
            return Err(no_such_object(
                &type_,
                &Key::new(options.namespace.as_deref(), name),
                overview.objects.keys().map(|id| &id.key),
            ));
        }
    }
    if !options.watch {
        let view = view.borrow();
        let shown = options.select(&view.overview, leader, None);
        output::write_result(&options.render(&view.overview, &shown)?)?;
        let unsynced = if options.type_name.is_none() { &view.installation.unsynced[..] } else { &[] };
        return if options.check { check::require_well(&shown, unsynced, leader) } else { Ok(()) };
    }
    let redraw = async {
        let mut shown = String::new();
        loop {
            let text = {
                let view = view.borrow_and_update();
                options.render(&view.overview, &options.select(&view.overview, leader, view.errors.values().next()))?
            };
            if text != shown {
                let lead = match options.output {
                    None if screen::is_terminal() => "\x1b[H\x1b[2J",
                    Some(Format::Yaml) => "---\n",
                    None if !shown.is_empty() => "\n",
                    _ => "",
                };
                output::write_result(&format!("{lead}{text}"))?;
                shown = text;
            }
            sleep(REDRAW_PAUSE).await;
            timeout(LEADER_PERIOD, view.changed()).await.unwrap_or(Ok(()))?;
            if leader_read_at.elapsed() >= LEADER_PERIOD {
                // A failure is ignored here, since the view's own errors report a host that does not answer.
                (leader, leader_read_at) = (read_leader().await.unwrap_or(leader), Instant::now());
            }
        }
    };
    tokio::select! {
        outcome = redraw => outcome,
        () = live.run() => Ok(()),
    }
}

impl Options {
    fn select<'a>(&self, overview: &'a Overview, leader: Option<Leader>, error: Option<&'a String>) -> Shown<'a> {
        let notes = error.into_iter().chain(&overview.notes).map(String::as_str);
        let is_named = |name: &String| self.name.as_ref().is_none_or(|wanted| name == wanted);
        Shown {
            members: overview.members.values().collect(),
            objects: overview.problems_first(|row| is_named(&row.name)),
            rollouts: overview.rollouts.values().collect(),
            holds: overview.holds(),
            preferences: overview.preferences.values().filter(|row| is_named(&row.name)).collect(),
            partial: overview.is_partial,
            stale: matches!(leader, Some(Leader::Nobody { .. })),
            notes: Leader::caveat(leader).into_iter().chain(notes).collect(),
        }
    }

    fn render(&self, overview: &Overview, shown: &Shown<'_>) -> Result<String> {
        match self.output {
            Some(format) => format.render(shown),
            None => {
                let length = if self.all || self.type_name.is_some() { Length::Full } else { Length::Abridged };
                Ok(with_own_name(&text::lines(shown, &overview.columns(&shown.objects), length).join("\n")) + "\n")
            }
        }
    }
}
