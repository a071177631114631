//! Each state of the fleet is passed to every object, so a large fleet's changes are published in batches.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_runtime::{
    Key,
    controller::reflector::{Store, differences},
};

use crate::shared::fleet::{ClusterObject, to_cluster};

const PAUSE_PER_MEMBER: Duration = Duration::from_millis(2);

type Clusters = BTreeMap<Key, Arc<ClusterObject>>;

/// Waits for more changes after `seen`. It ends early for a change that an edit must not overtake, such as the pause of
/// a member.
pub(super) async fn pause(seen: &Clusters, mut clusters: Store<ClusterObject>) {
    let length = PAUSE_PER_MEMBER * seen.len().try_into().unwrap_or(u32::MAX);
    let urgent = clusters.wait_for(|now| now.synced().is_some_and(|now| is_urgent(seen, now)));
    drop(tokio::time::timeout(length, urgent).await);
}

fn is_urgent(seen: &Clusters, now: &Clusters) -> bool {
    let declared =
        |cluster: &Arc<ClusterObject>| (cluster.meta.uid.clone(), cluster.meta.is_deleting(), to_cluster(cluster));
    differences(seen, now).any(|key| seen.get(key).is_some_and(|old| Some(declared(old)) != now.get(key).map(declared)))
}

#[cfg(test)]
mod tests {
    use federation_runtime::{Meta, controller::reflector::Contents};
    use serde_json::{Value, json};
    use tokio::{sync::watch, time::Instant};

    use super::*;

    fn cluster(name: &str, mut metadata: Value) -> (Key, Arc<ClusterObject>) {
        metadata["name"] = json!(name);
        let json = json!({"metadata": metadata, "spec": {"mode": "Pull"}}).to_string();
        let meta = <Meta>::of(json.as_bytes()).unwrap();
        (meta.key(), Arc::new(ClusterObject::decode(meta, json.as_bytes())))
    }

    #[tokio::test(start_paused = true)]
    async fn only_what_an_owner_says_of_a_known_member_ends_the_pause() {
        let seen: Clusters = (0..500).map(|number| cluster(&format!("m{number}"), json!({}))).collect();
        for (name, metadata, seconds) in [
            ("m1", Some(json!({"resourceVersion": "9"})), 1),
            ("newcomer", Some(json!({})), 1),
            ("m1", Some(json!({"annotations": {"kubefed.io/paused": "true"}})), 0),
            ("m1", Some(json!({"labels": {"tier": "canary"}})), 0),
            ("m1", Some(json!({"uid": "another"})), 0),
            ("m1", Some(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})), 0),
            ("m1", None, 0),
        ] {
            let mut now = seen.clone();
            now.remove(&Key::new(None, name));
            now.extend(metadata.clone().map(|metadata| cluster(name, metadata)));
            let ((_sender, clusters), start) = (watch::channel(Contents::Synced(now)), Instant::now());
            pause(&seen, clusters).await;
            assert_eq!(start.elapsed().as_secs(), seconds, "{name} with {metadata:?}");
        }
    }
}
