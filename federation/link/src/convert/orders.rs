//! Channels and orders.

use std::sync::Arc;

use bytes::Bytes;
use federation_deliver::ChannelSpec;
use federation_plan::{
    Digest, Manifest, Source, Target,
    gate::Removal,
    step::{History, Order, PausedOn, Policy, Replace, Terms},
};
use federation_runtime::{Key, Resource};

use crate::wire::{self, Wish};

/// Lets a message share a manifest's text.
struct Text(Arc<Manifest>);

impl AsRef<[u8]> for Text {
    fn as_ref(&self) -> &[u8] {
        self.0.json().as_bytes()
    }
}

pub(crate) fn write_spec(spec: &ChannelSpec) -> wire::Spec {
    let ChannelSpec { target, resource, namespace, federation_id, policy, collects_status, observes_only } = spec;
    let Policy { adopt, host_namespaces, marked_only } = *policy;
    wire::Spec {
        group: resource.group.clone(),
        version: resource.version.clone(),
        kind: target.kind.clone(),
        plural: resource.plural.clone(),
        namespace: namespace.clone(),
        federation_id: federation_id.to_string(),
        adopt,
        host_namespaces,
        marked_only,
        collects_status: *collects_status,
        observes_only: *observes_only,
    }
}

pub(crate) fn read_spec(spec: &wire::Spec) -> ChannelSpec {
    ChannelSpec {
        target: Target::new(&spec.group, &spec.version, &spec.kind),
        resource: Resource::new(&spec.group, &spec.version, &spec.plural),
        namespace: spec.namespace.clone(),
        federation_id: spec.federation_id.as_str().into(),
        policy: Policy { adopt: spec.adopt, host_namespaces: spec.host_namespaces, marked_only: spec.marked_only },
        collects_status: spec.collects_status,
        observes_only: spec.observes_only,
    }
}

/// All of the message but its place in the stream, and its permit.
pub(crate) fn write_order(key: &Key, order: Option<&Order>, with_manifest: bool) -> wire::Order {
    let (wish, source) = match order {
        None => (None, None),
        Some(Order::Disown) => (Some(Wish::Disown(())), None),
        Some(Order::Vacate { source, accounted, .. }) => (Some(Wish::Vacate(*accounted)), Some(source)),
        Some(Order::Hold { manifest, source, history, .. }) => {
            let hold = wire::Hold {
                digest: manifest.digest().to_string(),
                json: with_manifest.then(|| Bytes::from_owner(Text(manifest.clone()))),
                version: manifest.version().into(),
                retained: manifest.retained().iter().map(ToString::to_string).collect(),
                ran: *history == History::Ran,
                namesake: *history == History::Namesake,
            };
            (Some(Wish::Hold(hold)), Some(source))
        }
    };
    wire::Order {
        key: key.to_string(),
        source_uid: source.map(|source| source.uid().into()).unwrap_or_default(),
        source_generation: source.map_or(0, |source| source.generation()),
        terms: order.map(|order| write_terms(order.terms())),
        wish,
        ..wire::Order::default()
    }
}

fn write_terms(
    Terms { paused, recreate_if_immutable, undo_hand_edits, overrules_newer, remembered: _ }: Terms,
) -> wire::Terms {
    let paused_on_cluster = paused == Some(PausedOn::Cluster);
    wire::Terms { paused: paused.is_some(), paused_on_cluster, recreate_if_immutable, undo_hand_edits, overrules_newer }
}

/// Why a message gives no order.
#[derive(Debug, PartialEq)]
pub(crate) enum Unread {
    NeedsManifest,
    Malformed,
}

/// `earlier` may have the manifest that the message leaves out. The order has no permit.
pub(crate) fn read_order(
    message: &wire::Order,
    spec: &ChannelSpec,
    earlier: Option<&Order>,
) -> Result<Option<Order>, Unread> {
    let source = || Arc::new(Source::new(spec.federation_id.clone(), &message.source_uid, message.source_generation));
    let terms = read_terms(message.terms.clone().unwrap_or_default());
    Ok(Some(match &message.wish {
        None => return Ok(None),
        Some(Wish::Disown(())) => Order::Disown,
        Some(Wish::Vacate(accounted)) => Order::Vacate { source: source(), terms, permit: None, accounted: *accounted },
        Some(Wish::Hold(hold)) => {
            let history = match (hold.ran, hold.namesake) {
                (true, _) => History::Ran,
                (_, true) => History::Namesake,
                _ => History::Nothing,
            };
            Order::Hold {
                manifest: read_manifest(hold, earlier)?,
                source: source(),
                terms,
                history,
                replace: Replace::No,
            }
        }
    }))
}

fn read_terms(terms: wire::Terms) -> Terms {
    Terms {
        paused: terms.paused.then_some(if terms.paused_on_cluster { PausedOn::Cluster } else { PausedOn::Object }),
        recreate_if_immutable: terms.recreate_if_immutable,
        undo_hand_edits: terms.undo_hand_edits,
        overrules_newer: terms.overrules_newer,
        remembered: false,
    }
}

fn read_manifest(hold: &wire::Hold, earlier: Option<&Order>) -> Result<Arc<Manifest>, Unread> {
    let digest = Digest::parse(&hold.digest).ok_or(Unread::Malformed)?;
    if let Some(known) = earlier.and_then(Order::manifest).filter(|known| known.digest() == digest) {
        return Ok(known.clone());
    }
    let json = hold.json.as_ref().ok_or(Unread::NeedsManifest)?;
    Manifest::from_parts(json, digest, &hold.version, &hold.retained).map(Arc::new).ok_or(Unread::Malformed)
}

pub(crate) fn write_permit(removal: &Removal) -> wire::Permit {
    let removal = match removal {
        Removal::Delete(options) => wire::Removal::Delete(serde_json::json!(options).to_string()),
        Removal::Release => wire::Removal::Release(()),
    };
    wire::Permit { removal: Some(removal) }
}

/// What cannot be read permits nothing.
pub(crate) fn read_permit(permit: &wire::Permit) -> Option<Removal> {
    match permit.removal.as_ref()? {
        wire::Removal::Delete(options) => serde_json::from_str(options).ok().map(Removal::Delete),
        wire::Removal::Release(()) => Some(Removal::Release),
    }
}
