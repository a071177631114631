//! The JSON of a manifest, which may borrow most of its bytes from the spec that it was rendered from.
//!
//! The manager keeps an object's spec and each of its different manifests for as long as the object exists, and all of
//! them are nearly the same text. The runs that they have in common are found by comparing bytes, so a manifest's JSON is
//! the same whichever spec it is given.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use crate::{json::Value, kinds::encoded_string_data};

/// A shorter spec is not worth the comparison.
const SHORTEST_SPEC: usize = 4 << 10;
/// The spec is indexed in blocks of this size. A manifest is searched in steps that are one byte shorter, so that one
/// step meets the start of a block in any common run of a kibibyte.
const BLOCK: usize = 32;
/// What an API server escapes in a spec, and we do not in a manifest.
const ESCAPES: [(&str, &str); 3] = [(r"\u003c", "<"), (r"\u003e", ">"), (r"\u0026", "&")];

#[derive(Clone)]
pub(super) enum Text {
    Whole(Arc<String>),
    Borrowing(Arc<Borrowing>),
}

pub(super) struct Borrowing {
    spec: Arc<str>,
    /// The text without the runs.
    own: Box<str>,
    runs: Box<[Run]>,
    /// The whole text while anybody has it, so that the members which are sent it at one time share it.
    joined: Mutex<Weak<String>>,
}

/// A part of the spec [as it is rendered](as_rendered), and the place in the manifest's own text where it belongs.
#[derive(PartialEq)]
struct Run {
    at: usize,
    of_spec: Range<usize>,
}

impl Text {
    /// The length of the whole text, which need not be joined for that.
    pub fn size(&self) -> usize {
        match self {
            Self::Whole(text) => text.len(),
            Self::Borrowing(borrowing) => borrowing.size(),
        }
    }

    pub fn whole(&self) -> Arc<String> {
        match self {
            Self::Whole(text) => text.clone(),
            Self::Borrowing(borrowing) => {
                let mut joined = borrowing.joined.lock().unwrap_or_else(PoisonError::into_inner);
                let text = joined.upgrade().unwrap_or_else(|| borrowing.join().into());
                *joined = Arc::downgrade(&text);
                text
            }
        }
    }
}

impl From<String> for Text {
    fn from(mut text: String) -> Self {
        text.shrink_to_fit();
        Self::Whole(text.into())
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        let has_same_parts = matches!((self, other), (Self::Borrowing(one), Self::Borrowing(other))
            if one.own == other.own && one.runs == other.runs && (Arc::ptr_eq(&one.spec, &other.spec) || one.spec == other.spec));
        has_same_parts || self.whole() == other.whole()
    }
}

impl Eq for Text {}

impl Borrowing {
    fn size(&self) -> usize {
        self.own.len() + self.runs.iter().map(|run| run.of_spec.len()).sum::<usize>()
    }

    fn join(&self) -> String {
        let spec = as_rendered(&self.spec);
        let (mut text, mut done) = (String::with_capacity(self.size()), 0);
        for Run { at, of_spec } in &self.runs {
            text += &self.own[done..*at];
            text += &spec[of_spec.clone()];
            done = *at;
        }
        text + &self.own[done..]
    }
}

/// The text of a spec as manifests have it: without the server's escapes, and followed by any `stringData` in base64.
fn as_rendered(spec: &str) -> Cow<'_, str> {
    let replace = |text: Cow<'_, str>, (escape, letter): (&str, &str)| text.replace(escape, letter).into();
    let mut text = ESCAPES.into_iter().filter(|(escape, _)| spec.contains(escape)).fold(spec.into(), replace);
    if spec.contains(r#""stringData":"#) {
        text.to_mut().extend(encoded_string_data(&Value::parse(spec).unwrap_or_default()["template"]));
    }
    text
}

/// A spec, prepared for finding its text in manifests.
pub(super) struct SpecIndex {
    spec: Arc<str>,
    rendered: Arc<str>,
    /// The offsets of the blocks, in the order of their bytes.
    blocks: Vec<usize>,
}

impl SpecIndex {
    /// `None` for a spec that is too short.
    pub fn of(spec: &Arc<str>) -> Option<Self> {
        let rendered: Arc<str> = match (spec.len() >= SHORTEST_SPEC).then(|| as_rendered(spec))? {
            Cow::Borrowed(_) => spec.clone(),
            Cow::Owned(text) => text.into(),
        };
        let mut blocks = Vec::from_iter((0..rendered.len() / BLOCK).map(|number| number * BLOCK));
        blocks.sort_by_key(|offset| &rendered.as_bytes()[*offset..][..BLOCK]);
        Some(Self { spec: spec.clone(), rendered, blocks })
    }

    /// As [`Self::lend`], but a text that is unlike the spec takes the spec's place. Manifests that a `valueTemplate`
    /// has filled may be like each other, and not like their spec.
    pub fn lend_or_follow(&mut self, text: &str) -> Option<Text> {
        self.lend(text).or_else(|| {
            *self = Self::of(&text.into())?;
            self.lend(text)
        })
    }

    /// The same text, with the runs that the spec has borrowed from there. `None` unless that saves half of it.
    fn lend(&self, text: &str) -> Option<Text> {
        let (mut own, mut runs, mut done, mut probe) = (String::new(), Vec::new(), 0, 0);
        while probe + BLOCK <= text.len() {
            match self.run_around(&text[done..], probe - done) {
                Some(Run { at, of_spec }) => {
                    own += &text[done..done + at];
                    done += at + of_spec.len();
                    probe = done;
                    runs.push(Run { at: own.len(), of_spec });
                }
                None => probe += BLOCK - 1,
            }
        }
        own += &text[done..];
        (own.len() + size_of_val(&runs[..]) < text.len() / 2).then(|| {
            let (spec, joined) = (self.spec.clone(), Mutex::default());
            Text::Borrowing(Borrowing { spec, own: own.into(), runs: runs.into(), joined }.into())
        })
    }

    /// The longest run of whole characters around the block at `probe`, if the spec has that block.
    fn run_around(&self, text: &str, probe: usize) -> Option<Run> {
        let (spec, bytes) = (self.rendered.as_bytes(), text.as_bytes());
        let (wanted, block) = (&bytes[probe..][..BLOCK], |offset: &usize| &spec[*offset..][..BLOCK]);
        let first = self.blocks.get(self.blocks.partition_point(|offset| block(offset) < wanted));
        let found = *first.filter(|offset| block(offset) == wanted)?;
        let is_equal = |(one, other): &(&u8, &u8)| one == other;
        let before = bytes[..probe].iter().rev().zip(spec[..found].iter().rev()).take_while(is_equal).count();
        let after = bytes[probe..].iter().zip(&spec[found..]).take_while(is_equal).count();
        let (start, end) = (text.ceil_char_boundary(probe - before), text.floor_char_boundary(probe + after));
        Some(Run { at: start, of_spec: found + start - probe..found + end - probe })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        json::json,
        testing::{manifest, seeded},
    };

    proptest! {
        #![proptest_config(ProptestConfig { cases: 50, ..seeded() })]

        #[test]
        fn an_edited_text_borrows_the_rest_and_reads_the_same(
            parts in prop::collection::vec(("[a-z<&éè€\\\\]{1500}", "[a-zéê€]{0,20}", "[a-zéë₭]{0,20}"), 3..6),
        ) {
            let spec: String = parts.iter().flat_map(|(common, in_spec, _)| [&**common, in_spec]).collect();
            let text: String = parts.iter().flat_map(|(common, _, in_text)| [&**common, in_text]).collect();
            let spec = spec.replace('<', r"\u003c").replace('&', r"\u0026").into();
            let Some(Text::Borrowing(lent)) = SpecIndex::of(&spec).unwrap().lend(&text) else { panic!("none is lent") };
            prop_assert!(lent.own.len() <= parts.iter().map(|(.., in_text)| in_text.len()).sum());
            prop_assert_eq!(lent.join(), text);
        }
    }

    #[test]
    fn a_secret_borrows_its_encoded_data_from_the_string_data_of_its_spec() {
        let template = json!({"stringData": {"a": "line <1>\n".repeat(500), "b": "é2".repeat(2_000)}});
        let spec: Arc<str> = json!({"template": template}).to_string().replace('<', r"\u003c").into();
        let text = manifest("", "Secret", template).json();
        let Some(Text::Borrowing(lent)) = SpecIndex::of(&spec).unwrap().lend(&text) else { panic!("none is lent") };
        assert!(Arc::ptr_eq(&lent.spec, &spec) && lent.own.len() < 500, "{}", lent.own);
        assert_eq!(lent.join(), *text);
    }

    #[test]
    fn texts_that_are_unlike_the_spec_share_the_first_of_them() {
        let mut index = SpecIndex::of(&"x".repeat(SHORTEST_SPEC).into()).unwrap();
        let [first, second] = ["a", "b"].map(|end| {
            let text = "y".repeat(SHORTEST_SPEC) + end;
            let Some(Text::Borrowing(lent)) = index.lend_or_follow(&text) else { panic!("none is lent") };
            assert_eq!(lent.join(), text);
            lent
        });
        assert!(Arc::ptr_eq(&first.spec, &second.spec) && second.own.len() == 1);
    }

    #[test]
    fn only_a_like_text_keeps_the_spec_and_its_readers_share_one_copy() {
        let spec = "x".repeat(SHORTEST_SPEC).into();
        let index = SpecIndex::of(&spec).unwrap();
        assert!(index.lend(&"y".repeat(SHORTEST_SPEC)).is_none());
        let text = index.lend(&spec).unwrap();
        let (one, other) = (text.whole(), text.whole());
        assert!(Arc::ptr_eq(&one, &other) && Arc::strong_count(&one) == 2);
    }
}
