//! The record of requests in a run that measures costs, and the faults that such a run sets for chosen requests.

use crate::{
    faults::Fate,
    server::{Call, Kind, Verb},
};

type Rule = Box<dyn Fn(&Request, &mut Fate) + Send>;

#[derive(Default)]
pub struct Meter {
    pub requests: Vec<Request>,
    /// Each may change what becomes of a request.
    pub rules: Vec<Rule>,
}

pub struct Request {
    pub cluster: usize,
    pub verb: Verb,
    /// `None` for a path that names no resource, such as that of a probe.
    pub kind: Option<&'static Kind>,
    pub namespace: String,
    pub name: String,
    pub of_status: bool,
}

impl Meter {
    pub fn note(&mut self, cluster: usize, call: Option<&Call>, fate: &mut Fate) {
        let request = Request {
            cluster,
            verb: call.map_or(Verb::Get, |call| call.verb),
            kind: call.map(|call| call.kind),
            namespace: call.map(|call| call.namespace.clone()).unwrap_or_default(),
            name: call.map(|call| call.name.clone()).unwrap_or_default(),
            of_status: call.is_some_and(|call| call.of_status),
        };
        self.rules.iter().for_each(|rule| rule(&request, fate));
        self.requests.push(request);
    }
}

impl Request {
    pub fn is_read(&self) -> bool {
        matches!(self.verb, Verb::Get | Verb::List)
    }

    pub fn is_write(&self) -> bool {
        !self.is_read() && self.verb != Verb::Watch
    }
}
