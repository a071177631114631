//! Decides whether a member would accept a new copy once the old one is deleted.
//!
//! A dry run cannot delete first, so it meets the old copy's node ports, its address and its share of each quota.

use super::ownership::{FieldsEntry, owns};
use crate::{json::Value, kinds::Target};

const CLASS_SUFFIX: &str = ".storageclass.storage.k8s.io";

/// Removes from `object` the node ports and addresses that `live` has, so that the member allocates others for a dry
/// run.
///
/// Validating admission runs after the allocation, and so sees a Service with all of them either way.
pub fn clear_allocations(target: &Target, object: &mut Value, live: &Value) {
    if !(target.group.is_empty() && target.kind == "Service") {
        return;
    }
    let (Some(Value::Object(spec)), allocated) = (object.get_mut("spec"), &live["spec"]) else { return };
    let allocated_ports =
        items(&allocated["ports"]).iter().map(|port| &port["nodePort"]).chain([&allocated["healthCheckNodePort"]]);
    let is_allocated_port = |port: &Value| allocated_ports.clone().any(|allocated| allocated == port);
    let is_allocated_address = |address: &Value| address != "None" && items(&allocated["clusterIPs"]).contains(address);

    spec.retain(|field, value| match field.as_str() {
        "healthCheckNodePort" => !is_allocated_port(value),
        "clusterIP" => !is_allocated_address(value),
        "clusterIPs" => !items(value).iter().all(is_allocated_address),
        _ => true,
    });
    let ports = spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
    for port in ports.filter_map(Value::as_object_mut) {
        port.retain(|field, value| field != "nodePort" || !is_allocated_port(value));
    }
}

/// A copy and the object that would take its place.
pub struct Replacement<'a> {
    /// The type as a quota names it, such as `jobs.batch` or `services`.
    pub resource: &'a str,
    pub live: &'a Value,
    /// The `managedFields` of `live`.
    pub entries: &'a [FieldsEntry],
    pub new: &'a Value,
}

impl Replacement<'_> {
    /// Whether every ResourceQuota has room for the new object once it no longer counts the old. False if that cannot
    /// be told, as for a Pod, whose charge depends on admission, on scopes and on its phase.
    pub fn fits(&self, quotas: &[Value]) -> bool {
        let scope = |object: &Value| object["spec"]["volumeAttributesClassName"].clone();
        if self.resource == "pods" || scope(self.live) != scope(self.new) {
            return false;
        }
        quotas.iter().all(|quota| {
            let mut limits = quota["status"]["hard"].as_object().into_iter().flatten();
            limits.all(|(name, hard)| self.fits_limit(name, &quota["status"]["used"][name], hard) == Some(true))
        })
    }

    fn fits_limit(&self, name: &str, used: &Value, hard: &Value) -> Option<bool> {
        let old_class = self.live["spec"]["storageClassName"].as_str();
        let limited_class = name.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(CLASS_SUFFIX));
        let new_class = match self.new["spec"]["storageClassName"].as_str() {
            // The template has dropped its class, and the member's default may be any.
            None if owns(self.entries, "/spec/storageClassName") => limited_class,
            class => class.or(old_class),
        };
        let (old, new) = (self.charge(name, self.live, old_class)?, self.charge(name, self.new, new_class)?);
        Some(new == 0.0 || amount(used)? - old + new <= amount(hard)?)
    }

    /// What a quota's limit of this name counts for `object`.
    fn charge(&self, name: &str, object: &Value, class: Option<&str>) -> Option<f64> {
        let spec = &object["spec"];
        let name = match name.split_once('/') {
            Some(("count", counted)) if counted == self.resource => counted,
            Some((prefix, rest)) if class.is_some() && prefix.strip_suffix(CLASS_SUFFIX) == class => rest,
            _ => name,
        };
        let count = match (self.resource, name) {
            _ if name == self.resource => 1,
            ("persistentvolumeclaims", "requests.storage") => return amount(&spec["resources"]["requests"]["storage"]),
            ("services", "services.loadbalancers") => usize::from(spec["type"] == "LoadBalancer"),
            ("services", "services.nodeports") => match spec["type"].as_str() {
                Some("LoadBalancer") if spec["allocateLoadBalancerNodePorts"] == false => {
                    items(&spec["ports"]).iter().filter(|port| port["nodePort"].is_number()).count()
                }
                Some("LoadBalancer" | "NodePort") => items(&spec["ports"]).len(),
                _ => 0,
            },
            _ => 0,
        };
        Some(count as f64)
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A quantity as a whole number, rounded up as a quota does. It is exact up to 8 PiB.
fn amount(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64().map(f64::ceil) };
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let power = |prefix: &str| ["", "K", "M", "G", "T", "P", "E"].iter().position(|known| *known == prefix);
    let factor = match &text[number.len()..] {
        "m" => 0.001,
        "k" => 1000.0,
        suffix if let Some(prefix) = suffix.strip_suffix('i') => 1024_f64.powi(power(prefix)? as i32),
        suffix => 1000_f64.powi(power(suffix)? as i32),
    };
    Some((number.parse::<f64>().ok()? * factor).ceil())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;

    #[test]
    fn only_what_the_old_service_has_is_cleared() {
        let live = json!({"spec": {
            "clusterIPs": ["127.96.0.9"], "healthCheckNodePort": 30_002, "ports": [{"port": 80, "nodePort": 30_001}],
        }});
        let ports = |first: Value| json!([first, {"port": 81, "nodePort": 30_003}]);
        let asked = ports(json!({"port": 80, "nodePort": 30_002}));
        for (kind, spec, left) in [
            ("Service", json!({"clusterIP": "127.96.0.9", "healthCheckNodePort": 30_001}), json!({})),
            ("Service", json!({"clusterIPs": ["127.96.0.8"]}), json!({"clusterIPs": ["127.96.0.8"]})),
            ("Service", json!({"ports": asked}), json!({"ports": ports(json!({"port": 80}))})),
            ("Widget", json!({"ports": asked}), json!({"ports": asked})),
        ] {
            let mut object = json!({"spec": spec});
            clear_allocations(&Target::new("", "v1", kind), &mut object, &live);
            assert_eq!(object["spec"], left);
        }
    }

    #[test]
    fn a_replacement_fits_if_the_old_copys_share_makes_room_for_it() {
        let claim = |class: &str, size: &str| json!({"spec": {"storageClassName": class, "resources": {"requests": {"storage": size}}}});
        let service = |type_: &str, ports: usize| json!({"spec": {"type": type_, "ports": vec![json!({}); ports]}});
        let (any, claims) = (json!({}), "persistentvolumeclaims");
        let fast = "fast.storageclass.storage.k8s.io/requests.storage";
        for (resource, live, new, limit, used, hard, expected) in [
            ("jobs.batch", &any, &any, "count/jobs.batch", "3", "3", true),
            ("jobs.batch", &any, &any, "count/jobs.batch", "3", "2", false),
            ("jobs.batch", &any, &any, "count/jobs.batch", "1k", "1000", true),
            ("jobs.batch", &any, &any, "requests.cpu", "3", "500m", true),
            ("secrets", &any, &any, "secrets", "1", "0", false),
            ("secrets", &any, &any, "secrets", "some", "1", false),
            ("pods", &any, &any, "pods", "1", "1", false),
            (claims, &claim("slow", "1Gi"), &claim("slow", "1024Mi"), "requests.storage", "2Gi", "2Gi", true),
            (claims, &claim("slow", "1Gi"), &claim("slow", "1.5Gi"), "requests.storage", "2Gi", "2560Mi", true),
            (claims, &claim("slow", "1G"), &claim("slow", "1Gi"), "requests.storage", "2G", "2e9", false),
            (claims, &claim("slow", "1Gi"), &claim("fast", "1Gi"), fast, "1Gi", "1Gi", false),
            (claims, &claim("fast", "1Gi"), &claim("fast", "1Gi"), fast, "1Gi", "1Gi", true),
            ("services", &service("NodePort", 2), &service("LoadBalancer", 2), "services.nodeports", "2", "2", true),
            ("services", &service("NodePort", 1), &service("NodePort", 2), "services.nodeports", "1", "1", false),
            ("services", &any, &service("LoadBalancer", 1), "services.loadbalancers", "0", "0", false),
        ] {
            let quotas = [json!({}), json!({"status": {"hard": {limit: hard}, "used": {limit: used}}})];
            let fits = Replacement { resource, live, entries: &[], new }.fits(&quotas);
            assert_eq!(fits, expected, "{new} under {limit} at {used} of {hard}");
        }
    }
}
