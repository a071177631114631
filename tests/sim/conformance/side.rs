//! One of the two servers, with its answers in a form that can be compared.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::requests::Ask;
use crate::server::{Call, Server};

enum Backend {
    Real(kube::Client),
    InMemory(Mutex<Server>),
}

pub enum Watch {
    Real(Body),
    InMemory(Box<Call>),
}

/// UIDs and versions differ between servers. Requests and compared answers name them by their order of appearance.
pub struct Side {
    backend: Backend,
    aliases: Vec<Value>,
    pub asked: usize,
}

const ALIASED: [&str; 2] = ["uid", "resourceVersion"];

impl Side {
    pub fn real(client: kube::Client) -> Self {
        Self { backend: Backend::Real(client), aliases: Vec::new(), asked: 0 }
    }

    pub fn in_memory(server: Server) -> Self {
        Self { backend: Backend::InMemory(server.into()), aliases: Vec::new(), asked: 0 }
    }

    /// The body of the answer, and then its code.
    pub async fn send(&mut self, ask: &Ask) -> Vec<Value> {
        self.asked += 1;
        let request = self.request(ask);
        let (code, body) = match &self.backend {
            Backend::Real(client) => fetch(client, request).await,
            Backend::InMemory(server) => {
                server.lock().answer(Call::parse(&request).unwrap().unwrap(), jiff::Timestamp::UNIX_EPOCH)
            }
        };
        vec![serde_json::from_str(&body).unwrap(), code.into()]
    }

    pub async fn watch(&self, ask: &Ask) -> Watch {
        let request = self.request(ask);
        match &self.backend {
            Backend::Real(client) => Watch::Real(client.send(request.map(Into::into)).await.unwrap().into_body()),
            Backend::InMemory(_) => Watch::InMemory(Call::parse(&request).unwrap().unwrap().into()),
        }
    }

    /// A real server never says that a watch has caught up, so it is told how many events to wait for.
    pub async fn events(&self, watch: Watch, expected: usize) -> Vec<Value> {
        let lines = match (watch, &self.backend) {
            (Watch::Real(body), _) => follow(body, expected).await,
            (Watch::InMemory(mut call), Backend::InMemory(server)) => {
                server.lock().events(&mut call, false).unwrap_or_else(|end| end)
            }
            _ => panic!("the watch is the other side's"),
        };
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn request(&self, ask: &Ask) -> Request<Bytes> {
        let mut body = ask.body.clone();
        for (holder, field) in ["metadata", "preconditions"].iter().flat_map(|holder| ALIASED.map(|it| (holder, it))) {
            if let Some(alias) = body[holder][field].as_u64() {
                body[holder][field] = self.aliases[alias as usize].clone();
            }
        }
        let is_list = ask.path.contains("limit=") && !ask.path.contains("watch=");
        let accept = match (ask.metadata_only, is_list) {
            (false, _) => "application/json",
            (true, false) => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            (true, true) => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        };
        let request = Request::builder().method(&ask.method).uri(&ask.path);
        let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        request.header("accept", accept).header("content-type", ask.content_type).body(body).unwrap()
    }

    pub fn comparable(&mut self, mut answer: Vec<Value>) -> Vec<Value> {
        for part in &mut answer {
            if let Some(object) = part.get_mut("object") {
                self.reduce(object);
            } else if part.is_object() {
                self.reduce(part);
            }
        }
        answer
    }

    /// Leaves out what the in-memory server does not model, and the manager does not go by.
    fn reduce(&mut self, object: &mut Value) {
        if object["kind"] == "Status" {
            let missing = (object["code"] == 404).then(|| [&object["details"]["kind"], &object["details"]["name"]]);
            *object = json!({"status": object["status"], "reason": object["reason"], "missing": missing});
            return;
        }
        // The items of a list of a built-in kind lack these.
        object.as_object_mut().unwrap().retain(|field, _| field != "kind" && field != "apiVersion");
        let metadata = object["metadata"].as_object_mut().unwrap();
        for field in ALIASED {
            let known = self.aliases.iter().position(|known| *known == metadata[field]);
            let real = std::mem::replace(&mut metadata[field], known.unwrap_or(self.aliases.len()).into());
            self.aliases.extend(known.is_none().then_some(real));
        }
        for field in ["creationTimestamp", "deletionTimestamp"] {
            metadata.get_mut(field).into_iter().for_each(|time| *time = "some time".into());
        }
        if metadata.contains_key("generation") {
            metadata.remove("managedFields");
        } else if let Some(Value::Array(entries)) = metadata.get_mut("managedFields") {
            entries.iter_mut().for_each(|entry| drop(entry.as_object_mut().unwrap().remove("time")));
            entries.sort_by_key(|entry| format!("{}{}", entry["manager"], entry["operation"]));
        }
    }
}

async fn fetch(client: &kube::Client, request: Request<Bytes>) -> (u16, String) {
    let (head, body) = client.send(request.map(Into::into)).await.unwrap().into_parts();
    (head.status.as_u16(), String::from_utf8(body.collect_bytes().await.unwrap().into()).unwrap())
}

/// Also lingers for any lines beyond those. On a slow machine it may miss them, but it never cuts a watch short.
async fn follow(mut body: Body, expected: usize) -> String {
    let mut text = String::new();
    loop {
        let patience = Duration::from_millis(if text.matches('\n').count() < expected { 60_000 } else { 300 });
        let Ok(Some(frame)) = tokio::time::timeout(patience, body.frame()).await else { return text };
        text += str::from_utf8(&frame.unwrap().into_data().unwrap()).unwrap();
    }
}
