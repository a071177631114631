//! Cuts text into documents where kubectl does, and parses each.

use anyhow::{Result, bail};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, Options};

use super::{Document, Origin, value::Coerced};
use crate::terminal::inert;

const DEPTH_LIMIT: usize = 64;
/// More than fits into an object that a server would store, but a `List` holds many.
const NODE_LIMIT: usize = 2_000_000;
/// How many values aliases may add to one document. Low, because a few lines can ask for any number.
const REPEAT_LIMIT: usize = 100_000;
/// How much aliases may add to the size of a file.
const EXPANSION_LIMIT_MIB: usize = 64;

/// What was read of one part, with line numbers that count from the part's start.
#[derive(Default)]
struct Parsed<'t> {
    /// Each with its first line and its text.
    values: Vec<(usize, &'t str, Value)>,
    fault: Option<(usize, String)>,
}

/// The documents in `text`. Errors call it `file`.
pub fn documents(text: &str, file: &str) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    let mut room = text.len() + (EXPANSION_LIMIT_MIB << 20);
    for (lines_before, part) in parts(text.trim_start_matches('\u{feff}')) {
        let origin = |earlier: usize, line, text| Origin::new(file, earlier + 1, lines_before + line, text);
        let Parsed { values, fault } = parse(part);
        for (line, text, value) in values {
            let origin = origin(documents.len(), line, text);
            if !fits(&value, DEPTH_LIMIT, &mut room) {
                bail!("{origin}: {}", past_limits());
            }
            documents.push(Document { value, origin });
        }
        if let Some((line, cause)) = fault {
            bail!("{}: {cause}", origin(documents.len(), line, ""));
        }
    }
    Ok(documents)
}

/// The text between `---` lines, and the number of lines before each. Anchors do not reach from one to the next.
fn parts(text: &str) -> Vec<(usize, &str)> {
    let (mut parts, mut start, mut lines_before, mut offset) = (Vec::new(), 0, 0, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if line.strip_prefix("---").is_some_and(is_blank) {
            parts.push((lines_before, &text[start..offset]));
            (start, lines_before) = (offset + line.len(), index + 1);
        }
        offset += line.len();
    }
    parts.push((lines_before, &text[start..]));
    // A `%YAML` line belongs to the `---` after it.
    parts.retain(|(_, part)| !part.split(['\n', '\r']).all(|line| is_blank(line) || line.starts_with("%YAML")));
    parts
}

fn is_blank(line: &str) -> bool {
    // A lone carriage return ends a comment too.
    line.split('\r').all(|piece| piece.trim_start().chars().next().is_none_or(|first| first == '#'))
}

/// A brace begins either JSON objects in a row, which are no YAML, or YAML in flow style.
fn parse(part: &str) -> Parsed<'_> {
    let json = if part.trim_start().starts_with('{') { parse_json(part) } else { Parsed::default() };
    if json.values.is_empty() {
        return parse_yaml(part);
    }
    json.fault.as_ref().map(|_| parse_yaml(part)).filter(|yaml| yaml.fault.is_none()).unwrap_or(json)
}

fn parse_json(part: &str) -> Parsed<'_> {
    let mut stream = serde_json::Deserializer::from_str(part).into_iter();
    let (mut parsed, mut line, mut counted) = (Parsed::default(), 1, 0);
    loop {
        let start = part.len() - part[stream.byte_offset()..].trim_start().len();
        line += part[counted..start].matches('\n').count();
        counted = start;
        match stream.next() {
            Some(Ok(Coerced(value))) => parsed.values.push((line, &part[start..stream.byte_offset()], value)),
            Some(Err(error)) => {
                let cause = format!("this is not valid JSON: look at column {}", error.column());
                return Parsed { fault: Some((error.line(), cause)), ..parsed };
            }
            None => return parsed,
        }
    }
}

pub(super) fn yaml_options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: REPEAT_LIMIT },
        budget: serde_saphyr::budget! {
            max_depth: DEPTH_LIMIT,
            max_nodes: NODE_LIMIT,
            max_events: NODE_LIMIT * 2,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn parse_yaml(part: &str) -> Parsed<'_> {
    let comments: Vec<_> = part.split_inclusive('\n').take_while(|line| is_blank(line)).map(str::len).collect();
    let (first_line, text) = (1 + comments.len(), &part[comments.iter().sum()..]);
    match serde_saphyr::from_multiple_with_options(part, yaml_options()) {
        Ok(values) => {
            Parsed { values: values.into_iter().map(|Coerced(value)| (first_line, text, value)).collect(), fault: None }
        }
        Err(error) => {
            let line = error.location().and_then(|at| usize::try_from(at.line()).ok());
            Parsed { values: Vec::new(), fault: Some((line.unwrap_or(first_line), describe(&error))) }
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

fn past_limits() -> String {
    format!(
        "this is past the limits ({DEPTH_LIMIT} levels, {NODE_LIMIT} values, and {REPEAT_LIMIT} values or \
         {EXPANSION_LIMIT_MIB} MiB from aliases): flatten or split it"
    )
}

/// The parser's own limits apply to one YAML document, and so miss JSON and the sum of many documents.
fn fits(value: &Value, levels: usize, room: &mut usize) -> bool {
    let size = match value {
        Value::String(text) => text.len(),
        Value::Object(fields) => fields.keys().map(String::len).sum(),
        _ => 0,
    };
    let Some(left) = room.checked_sub(size + size_of::<Value>() / 2) else { return false };
    *room = left;
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1, room)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1, room)),
        _ => true,
    }
}
