//! `federation explain`

use anyhow::{Result, bail};
use federation_crds::federated::Drift;
use federation_runtime::Key;

use crate::{
    args::{global::Global, names::dns_label},
    client::{Report, if_allowed},
    fleet::{
        explanation::{AppliedOverride, Explanation, MemberExplanation, explain},
        host,
        installation::Installation,
        leader::Leader,
        lookup::TypeAndName,
    },
    terminal::{
        output::Format,
        program::with_own_name,
        screen::{self, Style, paint},
        suggest::suggestion,
    },
};

const LONGEST_VALUE: usize = 80;

#[derive(clap::Args)]
pub struct Options {
    /// The type, by any of its names: deployments, federateddeployment, fdeploy
    #[arg(value_name = "TYPE")]
    type_name: String,
    /// The name of the federated object, unless it is given as TYPE/NAME
    name: Option<String>,
    /// Its namespace [default: the context's, else default]
    #[arg(short, long, value_parser = dns_label)]
    namespace: Option<String>,
    /// Only this member
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Print the explanation in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(options: Options, global: &Global) -> Result<()> {
    let TypeAndName { type_name, name: Some(name) } = TypeAndName::of(&options.type_name, options.name.as_deref())
    else {
        bail!("name the object too, as in `federation explain deployment web`");
    };
    let host = host::connect(global, &Report::default()).await?;
    let installation = Installation::read(&host, global.system_namespace()).await?;
    let type_ = installation.find_type(type_name).await?;
    let implied = if type_.is_namespace() { name } else { host.default_namespace() };
    let namespace = options.namespace.as_deref().unwrap_or(implied);
    let key = Key::new(type_.federated.is_namespaced().then_some(namespace), name);
    let mut explanation = explain(&installation, &type_, &key).await?;
    let leader = if_allowed(Leader::read(&host, global.system_namespace()).await)?;
    explanation.notes.extend(Leader::caveat(leader).map(String::from));
    if let Some(name) = &options.cluster {
        let names = explanation.clusters.iter().map(|member| (&*member.name, &*member.name));
        if names.clone().all(|(known, _)| known != name) {
            let suggestion = suggestion(name, names);
            if explanation.has_every_member {
                bail!("there is no member {name:?}.{suggestion}");
            }
            bail!("the object's status names no member {name:?}, and you may not list the others.{suggestion}");
        }
        explanation.clusters.retain(|member| member.name == *name);
    }
    match options.output {
        Some(format) => format.print(&explanation),
        None => screen::show(&lines(&key, &explanation)?),
    }
}

fn field(name: &str, text: Option<impl AsRef<str>>) -> Option<String> {
    Some(paint(&format!("  {name:10}{}", text?.as_ref()), Style::Plain))
}

fn with_message(reason: &str, message: &str) -> String {
    if message.is_empty() { reason.into() } else { format!("{reason}: {message}") }
}

fn lines(key: &Key, explanation: &Explanation) -> Result<Vec<String>> {
    let Explanation { kind, status, frozen_because, replicas, rollout, clusters, notes, .. } = explanation;
    let state = paint(&with_message(&status.reason, &status.message), status.into());
    let mut lines = vec![format!("{} is {state}", paint(&format!("{kind} {key}"), Style::Strong))];
    lines.extend(
        [
            field("Frozen", frozen_because.as_ref()),
            field("Replicas", replicas.as_ref()),
            field("Rollout", rollout.as_ref()),
        ]
        .into_iter()
        .flatten(),
    );
    lines.extend(notes.iter().filter_map(|note| field("Note", Some(note))));
    lines.extend(clusters.iter().flat_map(member_lines));
    lines.iter_mut().for_each(|line| *line = with_own_name(line));

    let mut manifests: Vec<(_, Vec<&str>)> = Vec::new();
    for (manifest, name) in clusters.iter().filter_map(|member| Some((member.manifest.as_ref()?, &member.name))) {
        match manifests.iter_mut().find(|(known, _)| *known == manifest) {
            Some((_, names)) => names.push(name),
            None => manifests.push((manifest, vec![name])),
        }
    }
    for (manifest, names) in manifests {
        lines.extend([String::new(), paint(&format!("Manifest for {}", names.join(", ")), Style::Strong)]);
        lines.extend(Format::Yaml.render(manifest)?.lines().map(|line| paint(&format!("  {line}"), Style::Plain)));
    }
    Ok(lines)
}

fn member_lines(member: &MemberExplanation) -> Vec<String> {
    let summary = match member.chosen {
        Some(chosen) => format!(" is {}chosen: {}", if chosen { "" } else { "not " }, member.because),
        None => String::new(),
    };
    let mut lines = vec![String::new(), paint(&member.name, Style::Strong) + &paint(&summary, Style::Plain)];
    let state = member.status.as_ref().map(|it| paint(&with_message(&it.reason, &it.message), it.into()));
    lines.extend(state.map(|state| format!("  {:10}{state}", "Status")));
    lines.extend(member.overrides.iter().filter_map(|it| field("Override", Some(applied_override(it)))));
    let fields = [
        field("Replicas", member.replicas.as_ref().map(|share| format!("{}: {}", share.replicas, share.message))),
        field("Drift", member.last_drift.as_ref().map(drift)),
        field("Hold", member.hold.as_ref()),
        field("Rollout", member.rollout.as_ref()),
        field("Manifest", member.no_manifest_because.as_ref().map(|cause| format!("none: {cause}"))),
    ];
    lines.extend(fields.into_iter().flatten());
    lines
}

fn applied_override(AppliedOverride { source, op, path, value }: &AppliedOverride) -> String {
    let value =
        value.as_ref().map(|value| format!(" = {}", federation_plan::shorten(&value.to_string(), LONGEST_VALUE)));
    format!("{op} {path}{} ({source})", value.unwrap_or_default())
}

fn drift(drift: &Drift) -> String {
    let cause = match &drift.manager {
        Some(manager) => format!("a change by field manager {manager:?}"),
        None if drift.deleted => "a deletion, which names nobody,".into(),
        None => "a change that left no name".into(),
    };
    format!("{cause} was undone at {}", drift.time)
}
