//! `federation status`

mod text;

use std::time::Duration;

use anyhow::Result;
use federation_runtime::{Key, flags::Switch};
use serde::Serialize;

use crate::{
    fleet::{
        installation::Installation,
        live::Live,
        naming::{no_such_object, type_and_name},
        overview::{MemberRow, ObjectRow, Overview, RolloutRow, Scope},
        reader::Reader,
    },
    holds::Listing,
    host,
    options::{Global, dns_label},
    output::{self, Format},
    report::Report,
    screen,
};

/// Changes within this are shown together.
const REDRAW_PAUSE: Duration = Duration::from_millis(500);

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
    /// Print everything in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Shown<'a> {
    members: Vec<&'a MemberRow>,
    objects: Vec<&'a ObjectRow>,
    rollouts: Vec<&'a RolloutRow>,
    holds: Vec<Listing>,
    notes: Vec<&'a String>,
}

pub async fn run(mut options: Options, global: &Global) -> Result<()> {
    if let Some(first) = options.type_name.take() {
        let (type_name, name) = type_and_name(&first, options.name.as_deref());
        (options.type_name, options.name) = (Some(type_name.into()), name.map(Into::into));
    }
    let report = Report::default();
    let host = host::connect(global, &report).await?;
    let installation = Installation::read(Reader::new(&host), global.system_namespace()).await?;
    let only = match &options.type_name {
        Some(name) => Some(installation.find_type(&host, name).await?),
        None => None,
    };
    let home = host.context.config.default_namespace.clone();
    let live =
        Live::start(installation, Scope { namespace: options.namespace.clone(), only: only.clone(), home }).await?;
    let mut view = live.view.subscribe();
    if let Some((type_, name)) = only.zip(options.name.as_ref()) {
        let overview = &view.borrow().overview;
        if overview.rows().all(|row| row.name != *name) {
            return Err(no_such_object(
                &type_,
                &Key::new(options.namespace.as_deref(), name),
                overview.objects.keys().map(|(key, _)| key),
            ));
        }
    }
    if !options.watch {
        return output::write_result(&options.render(&view.borrow().overview, None)?);
    }
    let redraw = async {
        let mut shown = String::new();
        loop {
            let text = {
                let view = view.borrow_and_update();
                options.render(&view.overview, view.troubles.values().next())?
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
            tokio::time::sleep(REDRAW_PAUSE).await;
            view.changed().await?;
        }
    };
    tokio::select! {
        outcome = redraw => outcome,
        () = live.run() => Ok(()),
    }
}

impl Options {
    fn render(&self, overview: &Overview, trouble: Option<&String>) -> Result<String> {
        let shown = Shown {
            members: overview.members.values().collect(),
            objects: overview.problems_first(|row| self.name.as_ref().is_none_or(|name| row.name == *name)),
            rollouts: overview.rollouts.values().collect(),
            holds: overview.holds(),
            notes: trouble.into_iter().chain(&overview.notes).collect(),
        };
        match self.output {
            Some(format) => format.render(&shown),
            None => Ok(text::lines(&shown, &overview.columns(&shown.objects), self.all || self.type_name.is_some())
                .join("\n")
                + "\n"),
        }
    }
}
