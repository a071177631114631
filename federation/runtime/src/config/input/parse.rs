//! Cuts text into documents where kubectl does, and parses each.

use std::rc::Rc;

use anyhow::{Result, bail};
use serde_json::Value;
use serde_saphyr::Error;

use super::{
    budget::{Budget, DEPTH_LIMIT, past_limits},
    document::Document,
    origin::Origin,
    value::{Coerced, yaml_options},
};
use crate::terminal::inert;

/// The text between two `---` lines. Anchors do not reach from one part to the next.
struct Part<'t> {
    lines_before: usize,
    text: &'t str,
}

/// What was read of one part. Its line numbers count from the part's start.
#[derive(Default)]
struct Parsed {
    values: Vec<Located>,
    fault: Option<Fault>,
}

struct Located {
    first_line: usize,
    text: Rc<str>,
    value: Value,
}

struct Fault {
    line: usize,
    cause: String,
}

/// Parses the documents in `text`. Errors call it `file`.
pub fn documents(text: &str, file: &str) -> Result<Vec<Document>> {
    documents_within(text, file, &mut Budget::default())
}

pub(super) fn documents_within(text: &str, file: &str, budget: &mut Budget) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for part in parts(text.trim_start_matches('\u{feff}')) {
        let origin = |earlier: usize, line, text| Origin::new(file, earlier + 1, part.lines_before + line, text);
        let Parsed { values, fault } = parse(part.text, budget);
        for Located { first_line, text, value } in values {
            let origin = origin(documents.len(), first_line, text);
            budget.mappings += usize::from(!value.is_object());
            if !is_within_depth(&value, DEPTH_LIMIT) || (fault.is_none() && budget.is_exceeded()) {
                bail!("{origin}: {}", past_limits());
            }
            documents.push(Document { value, origin });
        }
        if let Some(Fault { line, cause }) = fault {
            let cause = if budget.is_exceeded() { past_limits() } else { cause };
            bail!("{}: {cause}", origin(documents.len(), line, "".into()));
        }
    }
    Ok(documents)
}

/// Cuts `text` at its `---` lines, and leaves out the parts that hold nothing.
fn parts(text: &str) -> impl Iterator<Item = Part<'_>> {
    let (mut start, mut lines_before, mut offset) = (0, 0, 0);
    // The added separator ends the last part.
    let parts = text.split_inclusive('\n').chain(["---"]).enumerate().filter_map(move |(index, line)| {
        let end = offset;
        offset = text.len().min(offset + line.len());
        line.strip_prefix("---").is_some_and(is_blank).then(|| {
            let part = Part { lines_before, text: &text[start..end] };
            (start, lines_before) = (offset, index + 1);
            part
        })
    });
    // A `%YAML` line belongs to the `---` after it.
    parts.filter(|part| !part.text.split(['\n', '\r']).all(|line| is_blank(line) || line.starts_with("%YAML")))
}

fn is_blank(line: &str) -> bool {
    // A lone carriage return ends a comment too.
    line.split('\r').all(|piece| piece.trim_start().chars().next().is_none_or(|first| first == '#'))
}

/// A brace begins either JSON objects in a row, which are no YAML, or YAML in flow style.
fn parse(part: &str, budget: &mut Budget) -> Parsed {
    budget.source_bytes += part.len();
    let mut as_yaml = *budget;
    let json = if part.trim_start().starts_with('{') { budget.meter(|| parse_json(part)) } else { Parsed::default() };
    let is_json = if json.fault.is_some() { budget.is_exceeded() } else { !json.values.is_empty() };
    if is_json {
        return json;
    }
    let yaml = as_yaml.meter(|| parse_yaml(part));
    if yaml.fault.is_some() && !json.values.is_empty() {
        return json;
    }
    *budget = as_yaml;
    yaml
}

fn parse_json(part: &str) -> Parsed {
    let mut stream = serde_json::Deserializer::from_str(part).into_iter();
    let (mut parsed, mut line, mut counted) = (Parsed::default(), 1, 0);
    loop {
        let start = part.len() - part[stream.byte_offset()..].trim_start().len();
        line += part[counted..start].matches('\n').count();
        counted = start;
        match stream.next() {
            Some(Ok(Coerced(value))) => {
                parsed.values.push(Located { first_line: line, text: part[start..stream.byte_offset()].into(), value });
            }
            Some(Err(error)) => {
                let cause = format!("this is not valid JSON: look at column {}", error.column());
                return Parsed { fault: Some(Fault { line: error.line(), cause }), ..parsed };
            }
            None => return parsed,
        }
    }
}

fn parse_yaml(part: &str) -> Parsed {
    let comments: Vec<_> = part.split_inclusive('\n').take_while(|line| is_blank(line)).map(str::len).collect();
    let first_line = 1 + comments.len();
    match serde_saphyr::from_multiple_with_options(part, yaml_options()) {
        Ok(values) => {
            let text = Rc::<str>::from(&part[comments.iter().sum()..]);
            let locate = |Coerced(value)| Located { first_line, text: text.clone(), value };
            Parsed { values: values.into_iter().map(locate).collect(), fault: None }
        }
        Err(error) => {
            let line = error.location().and_then(|at| usize::try_from(at.line()).ok()).unwrap_or(first_line);
            Parsed { values: Vec::new(), fault: Some(Fault { line, cause: describe(&error) }) }
        }
    }
}

fn describe(error: &Error) -> String {
    match error.without_snippet() {
        Error::Budget { .. }
        | Error::AliasError { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => past_limits(),
        Error::UnknownAnchor { .. } => "an alias has no anchor in this document: quote text that begins with *".into(),
        Error::NonFiniteFloat { .. } => "JSON has no such number: put it in quotes".into(),
        Error::MergeValueNotMapOrSeqOfMaps { .. } => "`<<` takes a mapping, or a list of mappings".into(),
        // The scanner speaks of syntax only.
        Error::ExternalMessage { msg, .. } => format!("this is not valid YAML: {}", inert(msg)),
        _ => "this YAML has no form in JSON: check its keys and tags, and quote text that begins with { or !".into(),
    }
}

/// Checks the depth of a parsed value, because the JSON parser's own limit is higher than ours.
fn is_within_depth(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| is_within_depth(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| is_within_depth(field, levels - 1)),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::{super::budget::VALUE_LIMIT, *};

    fn is_refused(text: &str, budget: &mut Budget) -> bool {
        documents_within(text, "it", budget).is_err_and(|error| error.to_string().contains("past the limits"))
    }

    #[test]
    fn aliases_count_over_all_documents_and_files() {
        let document = format!("a: &a [{}]\nb: [{}]\n---\n", "1,".repeat(200), "*a,".repeat(200));
        assert!(is_refused(&document.repeat(100), &mut Budget::default()));
        let mut budget = Budget::default();
        assert_eq!([(); 3].map(|()| is_refused(&document, &mut budget)), [false, false, true]);

        let modest = "labels: &labels {app: shop, tier: web, team: blue}\nselector: *labels\ntemplate: *labels\n---\n";
        assert_eq!(documents(&modest.repeat(8_000), "it").unwrap().len(), 8_000);
    }

    #[test]
    fn parsing_stops_at_the_value_that_passes_the_limit() {
        let list = format!("[{}1]", "1,".repeat(100));
        for text in [format!("{{\"a\": {list}}}"), format!("a: {list}"), "{} ".repeat(100), "--- 1\n".repeat(100)] {
            let mut budget = Budget { values: VALUE_LIMIT - 50, source_bytes: VALUE_LIMIT, ..Budget::default() };
            assert!(is_refused(&text, &mut budget), "{text}");
            assert_eq!(budget.values, VALUE_LIMIT + 1, "{text}");
        }
    }
}
