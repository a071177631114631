//! What the sync controller would want of each member.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::{
    Manifest, Placed, Problem, Renderer, Source,
    ledger::Ledger,
    step::{Order, PausedOn, Replace, Terms},
};

use crate::fleet::{
    declared::{Declared, Subject},
    installation::Installation,
    stock::{self, Stock},
};

/// By member. One that is to have no copy, and has none on record or in stock, is left out.
pub(super) type Wishes = BTreeMap<Arc<str>, Result<Order, Problem>>;

/// Empty for an object that is frozen.
pub(super) fn wishes(installation: &Installation, declared: &Declared, subject: &Subject<'_>, stock: &Stock) -> Wishes {
    let (meta, target, stored) = (&subject.raw.meta, subject.type_.rules(), subject.stored());
    let copy = subject.type_.copy_key(&meta.key());
    let federation = installation.settings.federation_id.as_deref().unwrap_or_default();
    let source = Arc::new(Source::new(federation.into(), &meta.uid, meta.generation));
    let plan = subject.plan.as_ref().ok().filter(|_| !meta.is_deleting());
    let mut renderer = plan.map(|plan| Renderer::new(&target, copy.namespace(), copy.name(), &plan.spec));
    let own_terms = Terms::of(&meta.annotations);
    let mut wishes = Wishes::new();
    for cluster in declared.clusters.values().filter(|_| plan.is_some() || meta.is_deleting()) {
        let Some((name, member)) = declared.members.get_key_value(&*cluster.meta.name) else { continue };
        let (source, terms) = (
            source.clone(),
            Terms { paused: own_terms.paused.or(member.paused.then_some(PausedOn::Cluster)), ..own_terms },
        );
        let ledger = stored.ledger(name, cluster.meta.creation_timestamp.as_deref().unwrap_or_default());
        match renderer.as_mut().filter(|_| plan.is_some_and(|plan| plan.placed[name] == Placed::Yes)) {
            Some(renderer) => {
                let hold = |manifest: Arc<Manifest>| Order::Hold {
                    history: stored.history(name, manifest.digest()),
                    manifest,
                    source,
                    terms,
                    replace: Replace::No,
                };
                wishes.insert(name.clone(), renderer.render(member).map(hold));
            }
            None if ledger == Ledger::Clear && !stock::copies(stock, name, subject.type_).contains(&meta.key()) => {}
            None => {
                let accounted = ledger == Ledger::Listed || meta.is_deleting();
                wishes.insert(name.clone(), Ok(Order::Vacate { source, terms, permit: None, accounted }));
            }
        }
    }
    wishes
}

/// Whether both would leave the same in the member.
pub(super) fn is_alike(one: Option<&Result<Order, Problem>>, other: &Result<Order, Problem>) -> bool {
    let essence = |wish: &Result<Order, Problem>| {
        wish.clone().map(|order| (order.manifest().map(|it| it.digest()), order.terms()))
    };
    one.map(essence) == Some(essence(other))
}
